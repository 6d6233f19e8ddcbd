//! The command line.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};
use jiff::SignedDuration;
use undrift_core::{SecretId, duration};

/// Notices when a secret in AWS Secrets Manager or Azure Key Vault is deleted or altered, and puts
/// it back.
///
/// With `deployment` in undrift.toml, commands talk to it. Without it they work on a state
/// file, and `undrift run` does the repairs.
#[derive(Parser)]
#[command(
    version,
    after_help = "Exit codes: 0 all is well, 1 drift remains, 2 the command failed."
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Options for every command")]
pub struct Global {
    /// The configuration file [default: undrift.toml, if there is one]
    #[arg(long, global = true, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// The state file, when there is no deployment [default: undrift.db]
    #[arg(long, global = true, value_name = "FILE")]
    pub state: Option<PathBuf>,
    /// Print results and logs as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show undrift at work on a simulated cloud; needs no account
    Demo {
        /// Whose secret store to simulate
        #[arg(long, value_enum, default_value_t)]
        cloud: Cloud,
    },
    /// Show what would be protected and repaired; writes nothing
    Plan,
    /// Sweep and repair from this machine, with no deployment
    Run {
        /// Do one sweep, see its jobs through, and exit
        #[arg(long)]
        once: bool,
        /// The time between sweeps [default: 1m; with --once, 5m]
        #[arg(long, value_name = "TIME", value_parser = duration::parse_positive)]
        every: Option<SignedDuration>,
        /// With --once, the longest to wait for the jobs
        #[arg(long, value_name = "TIME", default_value = "3m", value_parser = duration::parse, requires = "once")]
        wait: SignedDuration,
    },
    /// Sweep now, and follow the repairs
    Sweep(Wait),
    /// Show the state of one secret, or of all
    Status { name: Option<SecretId> },
    /// Show what happened to a secret, when, and by whom
    History { name: SecretId },
    /// Repair a secret now, even one that is parked, only watched or retired
    Restore {
        name: SecretId,
        /// Go back to this version's snapshot; `status NAME` lists them
        #[arg(long, value_name = "VERSION")]
        version: Option<String>,
        #[command(flatten)]
        wait: Wait,
    },
    /// Take the secret as it is now for the baseline
    Accept {
        name: SecretId,
        #[command(flatten)]
        wait: Wait,
    },
    /// End a secret's protection, so that it can be deleted
    Retire {
        name: SecretId,
        /// Kept in the history and sent in the notice
        #[arg(long)]
        reason: Option<String>,
        /// Also erase its snapshots now, as for a value that has leaked
        #[arg(long)]
        forget: bool,
        /// Protect it again. If it is deleted, that restores it
        #[arg(long, conflicts_with_all = ["reason", "forget"])]
        undo: bool,
    },
    /// Hold writes to one secret, or to all; checks go on
    Pause {
        name: Option<SecretId>,
        /// How long, such as 30m or 2h
        #[arg(long = "for", value_name = "TIME", value_parser = duration::parse_positive)]
        length: SignedDuration,
        /// Shown by `status` while the pause lasts
        #[arg(long)]
        reason: String,
    },
    /// End the pause of one secret, or else the pause of all and the mass guard
    Resume { name: Option<SecretId> },
    /// Store or show the configuration
    #[command(subcommand)]
    Config(ConfigCommand),
    /// List, redrive or drop dead letters
    #[command(subcommand)]
    Dlq(DlqCommand),
}

impl Command {
    /// The one secret that it names.
    pub fn secret_mut(&mut self) -> Option<&mut SecretId> {
        match self {
            Self::Status { name } | Self::Pause { name, .. } | Self::Resume { name } => {
                name.as_mut()
            }
            Self::History { name }
            | Self::Restore { name, .. }
            | Self::Accept { name, .. }
            | Self::Retire { name, .. } => Some(name),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Default, ValueEnum)]
pub enum Cloud {
    #[default]
    Aws,
    Azure,
}

#[derive(Args)]
pub struct Wait {
    /// The longest to wait for the repairs
    #[arg(long, value_name = "TIME", default_value = "3m", value_parser = duration::parse)]
    pub wait: SignedDuration,
}

#[derive(Subcommand)]
pub enum ConfigCommand {
    /// Check the file, and store it for the deployment's functions
    Push,
    /// Show the configuration in force, defaults included
    Show,
}

#[derive(Subcommand)]
pub enum DlqCommand {
    /// List dead letters and parked secrets
    List,
    /// Show dead letters in full
    Show {
        /// Secret names or message ids [default: all]
        names: Vec<String>,
    },
    /// Try again, with a fresh count of attempts
    Redrive {
        #[command(flatten)]
        which: Which,
        /// Say what would be redriven, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Remove dead letters; a parked secret stays parked
    Drop(Which),
}

#[derive(Args)]
#[group(required = true, multiple = false)]
pub struct Which {
    /// Secret names or message ids
    pub names: Vec<String>,
    /// Every dead letter and parked secret
    #[arg(long)]
    pub all: bool,
}
