//! Browser sessions, and the look-ups that only pages need.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use setline_domain::access::{Action, Key, Scope};
use setline_domain::history::{AuditEntry, Page, Paging};
use setline_signing::{generate_token, hash_token};
pub use setline_store::lookups::Label;
use uuid::Uuid;

use super::access::{View, actor};
use super::{App, Permit, Result};

const SESSION_LENGTH: TimeDelta = TimeDelta::hours(12);

impl App {
    /// Returns the session's token, which is no API key.
    pub async fn start_session(&self, key: &Key) -> Result<String> {
        key.check(Action::View, key.scope)?;
        let token = generate_token();
        self.store.start_session(&hash_token(&token), key.id, Utc::now() + SESSION_LENGTH).await?;
        Ok(token)
    }

    /// The key that a session acts as. It is never cached, so that signing out holds on every replica at once.
    pub async fn session(&self, token: &str) -> Result<Option<Arc<Key>>> {
        Ok(self.store.key_of_session(&hash_token(token)).await?.map(Arc::new))
    }

    /// A portal link ends with it, or the browser's history would be a way back in.
    pub async fn end_session(&self, key: &Key, token: &str) -> Result<()> {
        if key.parent_id.is_some() {
            let mut change = self.store.change().await?;
            change.lock_keys().await?;
            change.revoke_key(key.id).await?;
            change.commit(&actor(key), "portal_link.revoke", key.scope, key.id.0).await?;
            self.known_keys.clear();
        }
        Ok(self.store.end_session(&hash_token(token)).await?)
    }

    pub async fn labels(&self, key: &Key, ids: &[Uuid]) -> Result<Vec<Label>> {
        key.check(Action::View, key.scope)?;
        let mut labels = self.store.labels(key.scope, ids).await?;
        labels.retain(|label| label.kind != "key" || key.may(Action::ManageKeys));
        Ok(labels)
    }

    /// When a rotation's overlap ends, if one is running. A channel whose secrets cannot be opened has none.
    pub async fn overlap_ends(&self, permit: &Permit<View>, channel: &str) -> Result<Option<DateTime<Utc>>> {
        let retiring = self.secrets(&self.find_channel(permit, channel).await?).ok().and_then(|it| it.retiring);
        Ok(retiring.map(|retiring| retiring.until).filter(|until| *until > Utc::now()))
    }

    pub async fn search_audit_log(
        &self,
        key: &Key,
        scope: Scope,
        text: Option<&str>,
        paging: &Paging,
    ) -> Result<Page<AuditEntry>> {
        let Some(text) = text else { return self.audit_log(key, scope, paging).await };
        key.check(Action::View, Scope { user_id: None, ..scope })?;
        Ok(self.store.search_audit_log(scope, text.trim(), paging.window()?).await?)
    }
}
