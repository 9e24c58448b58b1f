//! Runs a Deployment's pod as local processes, with the arguments and environment of its spec.

use std::fs;
use std::path::Path;

use http::Method;
use serde_json::Value;
use setline_local::{Port, Scratch};
use setline_tests::{Api, Node, Reply, Settings, setline_command, text};

use super::cluster::Namespace;
use super::programs::run;

pub struct Pod {
    pub node: Node,
    pub container: Value,
    _root: Scratch,
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

impl Pod {
    /// `http` is the port that the chart was told to use.
    pub async fn start(namespace: &Namespace, deployment: &str, http: Port) -> Self {
        let spec = namespace.get(&format!("deployment/{deployment}")).await["spec"]["template"]["spec"].take();
        let root = Scratch::new().unwrap();
        for init in items(&spec["initContainers"]) {
            let environment = prepare(namespace, &spec, init, root.path()).await;
            run(setline_command(&arguments(init), &environment)).await.ok();
        }
        let container = spec["containers"][0].clone();
        let environment = prepare(namespace, &spec, &container, root.path()).await;
        let mut node = Node::spawn_on(http, &arguments(&container), environment);
        node.wait_until_ready().await;
        Self { node, container, _root: root }
    }

    /// The status of a GET to one of the container's named ports.
    pub async fn status_of(&self, port: &str, path: &str) -> u16 {
        let port = items(&self.container["ports"]).find(|declared| declared["name"] == port).unwrap();
        let server = Api::new(&format!("http://127.0.0.1:{}", port["containerPort"]), "");
        Reply::to(server.anonymous(Method::GET, path)).await.status
    }
}

fn arguments(container: &Value) -> Vec<&str> {
    assert!(container["command"].is_null(), "the image's entry point is `setline`");
    items(&container["args"]).map(text).collect()
}

/// Writes the container's volumes, and returns its environment. The one liberty taken is that a
/// mounted path lies under `root`.
async fn prepare(namespace: &Namespace, spec: &Value, container: &Value, root: &Path) -> Settings {
    let under_root = |path: &str| root.join(path.trim_start_matches('/'));
    for mount in items(&container["volumeMounts"]) {
        let folder = under_root(text(&mount["mountPath"]));
        fs::create_dir_all(&folder).unwrap();
        let volume = items(&spec["volumes"]).find(|volume| volume["name"] == mount["name"]).unwrap();
        for secret in items(&volume["projected"]["sources"]).map(|source| &source["secret"]) {
            for item in items(&secret["items"]) {
                let contents = namespace.secret(text(&secret["name"]), text(&item["key"])).await;
                fs::write(folder.join(text(&item["path"])), contents).unwrap();
            }
        }
    }

    let mut environment = Settings::new();
    for variable in items(&container["env"]) {
        let secret = &variable["valueFrom"]["secretKeyRef"];
        let value = match variable["value"].as_str() {
            Some(path) if path.starts_with('/') && under_root(path).exists() => under_root(path).display().to_string(),
            Some(value) => environment
                .iter()
                .fold(value.to_owned(), |value, (name, earlier)| value.replace(&format!("$({name})"), earlier)),
            None if variable["valueFrom"]["fieldRef"]["fieldPath"] == "metadata.name" => "a-pod".into(),
            None => namespace.secret(text(&secret["name"]), text(&secret["key"])).await,
        };
        environment.insert(text(&variable["name"]).into(), value);
    }
    environment
}
