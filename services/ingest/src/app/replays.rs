//! Starting, watching and cancelling replay jobs.

use setline_domain::history::{Page, Paging};
use setline_domain::replay::{Replay, ReplayInput};
use setline_domain::{Problem, ReplayId};

use super::access::{Operate, View};
use super::history::ONE;
use super::{App, Permit, Result};

impl App {
    /// For one channel or, without one, for the whole service.
    pub async fn start_replay(
        &self,
        permit: &Permit<Operate>,
        channel: Option<&str>,
        input: ReplayInput,
    ) -> Result<Replay> {
        let channel = match channel {
            Some(reference) => {
                Some(self.find_channel(permit, reference).await.map(|channel| (channel.user_id, channel.id))?)
            }
            None if permit.user.is_some() => return Err(Problem::invalid("channel", "is required")),
            None => None,
        };
        let replay = Replay::new(permit.service.id, channel, &input)?;
        let mut change = self.store.change().await?;
        change.start_replay(&replay).await?;
        permit.commit(change, "replay.start", replay.id.0).await?;
        Ok(replay)
    }

    pub async fn replays(&self, permit: &Permit<View>, paging: &Paging) -> Result<Page<Replay>> {
        Ok(self.store.replays(permit.scope(), None, paging.window()?).await?)
    }

    pub async fn replay<N>(&self, permit: &Permit<N>, id: &str) -> Result<Replay> {
        let missing = || Problem::not_found("replay", id);
        let only = ReplayId::parse(id).ok_or_else(missing)?;
        self.store.replays(permit.scope(), Some(only), ONE).await?.data.pop().ok_or_else(missing)
    }

    /// Messages that the job has already queued are still sent.
    pub async fn cancel_replay(&self, permit: &Permit<Operate>, id: &str) -> Result<Replay> {
        let replay = self.replay(permit, id).await?;
        let mut change = self.store.change().await?;
        change.cancel_replay(replay.id).await?;
        permit.commit(change, "replay.cancel", replay.id.0).await?;
        self.replay(permit, id).await
    }
}
