//! The escrow port on SQLite.

use async_trait::async_trait;
use rusqlite::{OptionalExtension, params};
use undrift_core::{Deposit, Fault, Nonce, SecretId, VersionId};
use undrift_engine::ports::Escrow;

use crate::StateFile;

#[async_trait]
impl Escrow for StateFile {
    async fn put(&self, secret: &SecretId, deposit: &Deposit, sealed: &[u8]) -> Result<(), Fault> {
        let version = deposit.version.as_ref().map(|it| it.0.as_str());
        let row = params![
            secret.as_str(),
            deposit.id.to_string(),
            version,
            deposit.stored.to_string(),
            sealed
        ];
        self.with(|db| db.execute("INSERT OR REPLACE INTO escrow VALUES (?, ?, ?, ?, ?)", row))?;
        Ok(())
    }

    async fn get(&self, secret: &SecretId, id: Nonce) -> Result<Option<Vec<u8>>, Fault> {
        let query = "SELECT sealed FROM escrow WHERE secret = ? AND id = ?";
        Ok(self.with(|db| {
            db.query_row(query, [secret.as_str(), &id.to_string()], |row| row.get(0)).optional()
        })?)
    }

    async fn list(&self, secret: &SecretId) -> Result<Vec<Deposit>, Fault> {
        let rows: Vec<(String, Option<String>, String)> = self.with(|db| {
            db.prepare_cached("SELECT id, version, stored FROM escrow WHERE secret = ?")?
                .query_map([secret.as_str()], |row| row.try_into())?
                .collect()
        })?;
        let deposit = |(id, version, stored): (String, Option<String>, String)| {
            let version = version.map(|it| VersionId(it.into()));
            Some(Deposit {
                id: id.try_into().ok()?,
                version,
                stored: stored.parse().unwrap_or_default(),
            })
        };
        Ok(rows.into_iter().filter_map(deposit).collect())
    }

    /// Leaves the bytes neither in a free page nor in the write-ahead log.
    async fn erase(&self, secret: &SecretId, id: Nonce) -> Result<(), Fault> {
        Ok(self.with(|db| {
            db.pragma_update(None, "secure_delete", true)?;
            db.execute(
                "DELETE FROM escrow WHERE secret = ? AND id = ?",
                [secret.as_str(), &id.to_string()],
            )?;
            db.query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))
        })?)
    }
}
