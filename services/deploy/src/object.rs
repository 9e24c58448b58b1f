//! A Kubernetes object, as kubectl prints it.

use serde_json::Value;

pub struct Object(pub Value);

impl Object {
    pub fn kind(&self) -> &str {
        text(&self.0["kind"])
    }

    pub fn name(&self) -> &str {
        text(&self.0["metadata"]["name"])
    }

    /// Which part of the chart it belongs to: `ingest`, `postgresql`, `keys`.
    pub fn component(&self) -> &str {
        text(&self.0["metadata"]["labels"]["app.kubernetes.io/component"])
    }

    pub fn is(&self, kind: &str, component: &str) -> bool {
        self.kind() == kind && self.component() == component
    }
}

/// Kubernetes leaves out strings and lists that are empty.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}
