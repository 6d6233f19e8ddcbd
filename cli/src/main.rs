//! The `undrift` command.

mod args;
mod backend;
mod commands;
mod config_file;
mod deployed;
mod embedded;
mod lazy_store;
mod output;
mod terminal;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use args::{Cli, Command};
use commands::{Context, config, demo, dlq, plan, protection, status, work};
use output::Report;

fn main() -> ExitCode {
    let cli = Cli::parse();
    let json = cli.global.json;
    // The demo's clock is paused, so that hours of backoff pass at once.
    let demo = matches!(cli.command, Command::Demo { .. });
    let outcome = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .start_paused(demo)
        .build()
        .map_err(anyhow::Error::from)
        .and_then(|runtime| runtime.block_on(dispatch(cli)))
        .and_then(|report| report.print(json));
    outcome.unwrap_or_else(|error| {
        terminal::say(format_args!("undrift: {error}"));
        ExitCode::from(2)
    })
}

async fn dispatch(Cli { mut command, global }: Cli) -> Result<Report> {
    if let Command::Demo { cloud } = command {
        return demo::demo(cloud).await;
    }
    let context = &Context::load(&global)?;
    if let Some(name) = command.secret_mut() {
        *name = context.secret(name)?;
    }
    match command {
        Command::Demo { .. } => unreachable!("it needs no configuration, and has run"),
        Command::Plan => plan::plan(context).await,
        Command::Run { once: true, every, wait } => work::run_once(context, every, wait).await,
        Command::Run { every, .. } => work::run(context, every).await,
        Command::Sweep(args) => work::sweep(context, args.wait).await,
        Command::Status { name } => status::status(context, name.as_ref()).await,
        Command::History { name } => status::history(context, &name).await,
        Command::Restore { name, version, wait } => {
            work::restore(context, &name, version, wait.wait).await
        }
        Command::Accept { name, wait } => work::accept(context, &name, wait.wait).await,
        Command::Retire { name, undo: true, .. } => protection::reinstate(context, &name).await,
        Command::Retire { name, reason, forget, .. } => {
            protection::retire(context, &name, reason, forget).await
        }
        Command::Pause { name, length, reason } => {
            protection::pause(context, name.as_ref(), length, reason).await
        }
        Command::Resume { name } => protection::resume(context, name.as_ref()).await,
        Command::Config(command) => config::config(context, &command).await,
        Command::Dlq(command) => dlq::dlq(context, &command).await,
    }
}
