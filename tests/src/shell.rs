//! Running the `undrift` command in an empty directory, as a person would.

use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::TempDir;

use crate::account::Account;
use crate::{binary, leak, unique};

pub struct Shell {
    directory: TempDir,
    pub environment: Vec<(&'static str, String)>,
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

/// A command in the background, which is killed when this is dropped.
pub struct Running(pub Child);

impl Shell {
    pub fn new(account: &Account) -> Self {
        Self::with(account.environment())
    }

    pub fn with(environment: Vec<(&'static str, String)>) -> Self {
        Self { directory: TempDir::new().unwrap(), environment }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn files(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.directory.path()).unwrap();
        let mut names: Vec<_> =
            entries.map(|it| it.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// Any program, with this shell's directory and nothing else's environment.
    pub fn program(&self, program: PathBuf, line: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(line.split_whitespace())
            .current_dir(self.directory.path())
            .stdin(Stdio::null());
        command.env_clear().env("HOME", self.directory.path()).envs(self.environment.clone());
        command
    }

    pub fn run(&self, line: &str) -> Ran {
        let ran = Ran::of(self.undrift(line));
        leak::assert_clean(
            &format!("the output of `undrift {line}`"),
            [&*ran.stdout, &ran.stderr].concat(),
        );
        ran
    }

    /// With this many MiB for the heap and the threads' stacks.
    pub fn run_within(&self, mebibytes: u32, line: &str) -> Ran {
        let mut command =
            self.program("/usr/bin/prlimit".into(), &format!("--data={}", mebibytes << 20));
        command.arg(binary("undrift")).args(line.split_whitespace());
        Ran::of(command)
    }

    fn undrift(&self, line: &str) -> Command {
        let mut command = self.program(binary("undrift"), line);
        command.env("RUST_LOG", "trace");
        command
    }

    pub fn start(&self, line: &str) -> Running {
        let log = std::fs::File::create(self.path(&format!("{}.log", unique()))).unwrap();
        Running(self.undrift(line).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }

    /// One secret's entry in `status --json`, or null if there is none yet.
    pub fn status(&self, name: &str) -> Value {
        let ran = self.run(&format!("status {name} --json"));
        if ran.code == 2 { Value::Null } else { ran.json()["secrets"][0].clone() }
    }
}

impl Ran {
    pub fn of(mut command: Command) -> Self {
        let output = command.output().unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: String::from_utf8(output.stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }

    #[track_caller]
    #[expect(clippy::return_self_not_must_use, reason = "it is an assertion")]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "\nstdout: {}\nstderr: {}", self.stdout, self.stderr);
        self
    }

    /// Asserts exit code 2, no result, and a message with each of these parts.
    #[track_caller]
    #[expect(clippy::return_self_not_must_use, reason = "it is an assertion")]
    pub fn fails_with(self, parts: &[&str]) -> Self {
        for part in parts {
            assert!(self.stderr.contains(part), "no {part:?} in {self:#?}");
        }
        assert_eq!(self.stdout, "");
        self.exits(2)
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON: {self:#?}"))
    }
}

impl Drop for Shell {
    fn drop(&mut self) {
        leak::assert_files_are_clean(self.directory.path());
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().ok();
        self.0.wait().ok();
    }
}
