//! The real handler and the real command, on the Azure fakes and Azurite.

mod embedded;
mod events;
mod failures;
mod module;
mod operating;
mod recordings;
mod repairs;

const DB: &str = "secrets/db";
const NAME: &str = "pay/secrets/db";
