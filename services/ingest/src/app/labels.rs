//! The names behind the ids in a list.

use setline_domain::access::{Action, Key};
pub use setline_store::Label;
use uuid::Uuid;

use super::{App, Result};

impl App {
    pub async fn labels(&self, key: &Key, ids: &[Uuid]) -> Result<Vec<Label>> {
        key.check(Action::View, key.scope)?;
        let mut labels = self.store.labels(key.scope, ids).await?;
        labels.retain(|label| label.kind != "key" || key.may(Action::ManageKeys));
        Ok(labels)
    }
}
