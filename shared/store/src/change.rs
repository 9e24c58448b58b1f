//! A change of configuration. It can be committed only together with its audit entry.
//!
//! Rows are locked in one order: service, user, channel, replay.

use setline_domain::KeyId;
use setline_domain::access::Scope;
use setline_domain::history::{AuditEntry, Page, Window};
use sqlx::{PgTransaction, query, query_as};
use uuid::Uuid;

use crate::{Result, Store};

/// Who makes a change.
#[derive(Clone, Debug)]
pub struct Actor {
    pub key: Option<KeyId>,
    pub name: String,
}

pub struct Change {
    pub(crate) tx: PgTransaction<'static>,
}

impl Change {
    pub async fn commit(mut self, actor: &Actor, action: &str, scope: Scope, target: Uuid) -> Result<()> {
        query("insert into audit_log (id, action, target, service_id, user_id, key_id, actor) values ($1, $2, $3, $4, $5, $6, $7)")
            .bind(Uuid::now_v7())
            .bind(action)
            .bind(target)
            .bind(scope.service_id)
            .bind(scope.user_id)
            .bind(actor.key)
            .bind(&actor.name)
            .execute(&mut *self.tx)
            .await?;
        Ok(self.tx.commit().await?)
    }
}

impl Store {
    pub async fn change(&self) -> Result<Change> {
        Ok(Change { tx: self.general()?.begin().await? })
    }

    /// Waits out every publish that may have been routed before the last change.
    pub async fn settle_publishes(&self) -> Result<()> {
        query("select pg_advisory_xact_lock(hashtext('setline'), 1)").execute(&self.general()?).await?;
        Ok(())
    }

    /// The entries whose action, actor or target's id holds `text`.
    pub async fn audit_log(&self, scope: Scope, text: &str, window: Window) -> Result<Page<AuditEntry>> {
        let entries = query_as(
            "select * from audit_log where ($1 is null or service_id = $1)
               and strpos(lower(concat_ws(' ', action, actor, target)), lower($2)) > 0 and id < $3
             order by id desc limit $4",
        );
        let entries = entries.bind(scope.service_id).bind(text).bind(window.below).bind(window.fetch());
        Ok(window.page(entries.fetch_all(&self.general()?).await?, |entry: &AuditEntry| entry.id))
    }
}
