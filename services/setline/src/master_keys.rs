//! The master key's settings, and the check that they fit the database.

use anyhow::bail;
use setline_signing::Vault;
use setline_store::Store;

/// These are read as plain text, because clap would repeat a bad one in its error.
#[derive(Clone, clap::Args)]
pub struct MasterKeySettings {
    /// The key that all stored secrets are under: 32 bytes, in base64
    #[arg(long, env = "SETLINE_MASTER_KEY", hide_env_values = true)]
    pub master_key: String,
    /// A second key that secrets may be under, while the master key is being replaced
    #[arg(long, env = "SETLINE_MASTER_KEY_OLD", hide_env_values = true)]
    pub master_key_old: Option<String>,
}

impl MasterKeySettings {
    pub fn vault(&self) -> anyhow::Result<Vault> {
        Ok(Vault::from_settings(&self.master_key, self.master_key_old.as_deref())?)
    }
}

pub async fn check_master_key(store: &Store, vault: &Vault) -> anyhow::Result<()> {
    if !store.master_key_ids().await?.into_iter().all(|id| vault.knows(id)) {
        bail!(
            "SETLINE_MASTER_KEY: the database has secrets under another key; set that one, or give it as SETLINE_MASTER_KEY_OLD"
        );
    }
    Ok(())
}
