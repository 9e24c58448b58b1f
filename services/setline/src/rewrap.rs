//! `setline rewrap`: the last step of replacing the master key.

use anyhow::{Context, Result, ensure};
use setline_domain::ChannelId;
use setline_runtime::health::Health;
use setline_store::{DatabaseSettings, Store};
use uuid::Uuid;

use crate::master_keys::{MasterKeySettings, check_master_key};

#[derive(clap::Args)]
pub struct RewrapCommand {
    #[command(flatten)]
    database: DatabaseSettings,
    #[command(flatten)]
    master_keys: MasterKeySettings,
}

impl RewrapCommand {
    pub async fn run(self) -> Result<()> {
        let vault = self.master_keys.vault()?;
        let store = Store::open(&self.database, Health::default().vital("database")).await?;
        check_master_key(&store, &vault).await?;
        let (mut after, mut count) = (ChannelId(Uuid::nil()), 0);
        loop {
            let batch = store.sealed_by_others(vault.current_key_id(), after).await?;
            let Some((last, _)) = batch.last() else { break };
            after = *last;
            let rewrapped = batch
                .iter()
                .map(|(id, sealed)| Ok((*id, vault.rewrap(*id, sealed).with_context(|| format!("channel {id}"))?)));
            count += store.save_rewrapped(&rewrapped.collect::<Result<Vec<_>>>()?).await?;
        }
        ensure!(
            store.master_key_ids().await?.iter().all(|id| *id == vault.current_key_id()),
            "a server is still writing with the old key; give every one the new SETLINE_MASTER_KEY, then run this again"
        );
        println!("Rewrapped {count} channels. SETLINE_MASTER_KEY_OLD is no longer needed.");
        Ok(())
    }
}
