//! One suite for each port, run against every adapter of it.

mod dead_letters;
mod ledger;
mod notifier;
mod queue;
mod secrets_manager;
mod store;

use tempfile::TempDir;
use undrift_embedded::{Access, StateFile};
use undrift_tests::account::Account;

fn state_file() -> (TempDir, StateFile) {
    let directory = TempDir::new().unwrap();
    let file = StateFile::open(&directory.path().join("undrift.db"), Access::Create).unwrap();
    (directory, file)
}

/// A new account on MiniStack, and the URL of a queue in it.
async fn sqs_queue() -> (Account, aws_sdk_sqs::Client, String) {
    let account = Account::on_ministack();
    let client = aws_sdk_sqs::Client::new(&account.sdk());
    let url = client.create_queue().queue_name("queue").send().await.unwrap().queue_url.unwrap();
    (account, client, url)
}
