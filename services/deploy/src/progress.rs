//! Says how the pods are doing while Helm waits for them in silence.

use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use serde_json::Value;

use crate::object::{Object, items, text};
use crate::release::Release;

const EVERY: Duration = Duration::from_secs(1);

pub struct Progress<'a> {
    release: &'a Release,
    /// What was last said of each component.
    said: HashMap<String, String>,
}

impl<'a> Progress<'a> {
    pub fn new(release: &'a Release) -> Self {
        Self { release, said: HashMap::new() }
    }

    pub async fn during<T>(mut self, work: impl Future<Output = T>) -> T {
        let outcome = tokio::select! {
            outcome = work => outcome,
            never = self.watch() => match never {},
        };
        self.report().await;
        outcome
    }

    async fn watch(&mut self) -> Infallible {
        loop {
            tokio::time::sleep(EVERY).await;
            self.report().await;
        }
    }

    async fn report(&mut self) {
        // If the cluster stays away, Helm says so.
        let objects = self.release.objects("statefulsets,deployments,pods").await.unwrap_or_default();
        let (pods, workloads): (Vec<_>, Vec<_>) = objects.iter().partition(|object| object.kind() == "Pod");
        for workload in workloads {
            let state = describe(workload, &pods);
            if self.said.insert(workload.component().into(), state.clone()).as_ref() != Some(&state) {
                eprintln!("  {:<10}  {state}", workload.component());
            }
        }
    }
}

fn describe(workload: &Object, pods: &[&Object]) -> String {
    let count = |value: &Value| value.as_u64().unwrap_or_default();
    let (wanted, status) = (count(&workload.0["spec"]["replicas"]), &workload.0["status"]);
    let old = count(&status["replicas"]).saturating_sub(count(&status["updatedReplicas"]));
    let mut state = format!("{} of {wanted} ready", count(&status["readyReplicas"]).min(wanted));
    if old > 0 {
        state += &format!(", {old} still to be replaced");
    }
    let own = pods.iter().copied().filter(|pod| pod.component() == workload.component());
    match own.chain([workload]).find_map(|object| trouble(&object.0["status"])) {
        Some(trouble) => format!("{state}: {trouble}"),
        None => state,
    }
}

/// Why a pod or a workload is stuck, if it is.
fn trouble(status: &Value) -> Option<String> {
    let mut containers = items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]));
    let of_container = containers.find_map(|container| {
        let waiting = &container["state"]["waiting"];
        let reason = waiting["reason"].as_str().filter(|r| !["PodInitializing", "ContainerCreating"].contains(r))?;
        // The chart has Kubernetes keep the end of a crashed container's log here.
        let last_words = text(&container["lastState"]["terminated"]["message"]).trim().lines().last();
        Some(format!("{reason}: {}", last_words.unwrap_or(text(&waiting["message"]))))
    });
    of_container.or_else(|| {
        let stuck = |condition: &&Value| matches!(text(&condition["reason"]), "Unschedulable" | "FailedCreate");
        items(&status["conditions"]).find(stuck).map(|condition| text(&condition["message"]).to_owned())
    })
}
