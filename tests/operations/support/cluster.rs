//! A real Kubernetes API server and its controllers, on loopback. There is no node, so no container runs.

use std::convert::Infallible;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::KeyPair;
use serde_json::{Value, json};
use setline_local::{Port, Process, Scratch, free_port};
use setline_tests::{PATIENCE, Settings, eventually_within, setline_command, text};
use tokio::sync::OnceCell;

use super::programs::{Ended, command, program, run, run_with_input, serve};

const CONTROLLERS: &str = "deployment,replicaset,statefulset,disruption,garbagecollector,pvc-protection";

struct Cluster {
    /// What helm and kubectl need, and nothing of the user's own clusters.
    environment: Settings,
    kubectl: PathBuf,
    servers: Vec<Process>,
    _ports: [Port; 3],
    scratch: Scratch,
}

impl Cluster {
    async fn start() -> Self {
        let (scratch, ports) = (Scratch::new().unwrap(), [(); 3].map(|()| free_port().unwrap()));
        let file = |name: &str| scratch.path().join(name).display().to_string();
        let [api, client, peer] = ports.each_ref().map(Port::address);

        let (key, token) = (KeyPair::generate().unwrap(), hex::encode(KeyPair::generate().unwrap().public_key_raw()));
        fs::write(file("accounts.key"), key.serialize_pem() + &key.public_key_pem()).unwrap();
        fs::write(file("tokens.csv"), format!("{token},admin,1,system:masters\n")).unwrap();
        let server = json!({"server": format!("https://{api}"), "certificate-authority": file("apiserver.crt")});
        let kubeconfig = json!({
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "current-context": "test",
        });
        fs::write(file("kubeconfig"), kubeconfig.to_string()).unwrap();

        let mut etcd = command(&program("etcd").await, &["--data-dir", &file("etcd")]);
        etcd.args(["listen", "advertise"].map(|verb| format!("--{verb}-client-urls=http://{client}")));
        etcd.args(["listen", "initial-advertise"].map(|verb| format!("--{verb}-peer-urls=http://{peer}")));
        etcd.arg(format!("--initial-cluster=default=http://{peer}"));
        let mut apiserver = Command::new(program("kube-apiserver").await);
        apiserver.args([
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
        ]);
        apiserver.args([
            "--authorization-mode=RBAC",
            "--service-account-issuer=test",
            "--token-auth-file",
            &file("tokens.csv"),
        ]);
        apiserver
            .args(["key", "signing-key"].map(|role| format!("--service-account-{role}-file={}", file("accounts.key"))));
        apiserver.args([format!("--etcd-servers=http://{client}"), format!("--secure-port={}", api.port())]);
        apiserver.arg("--cert-dir").arg(scratch.path());

        let (helm, kubectl) = (program("helm").await, program("kubectl").await);
        let path = env::join_paths([&helm, &kubectl].map(|program| program.parent().unwrap())).unwrap();
        let environment =
            [("KUBECONFIG", file("kubeconfig")), ("HOME", file("")), ("PATH", path.into_string().unwrap())];
        let environment = environment.into_iter().map(|(name, value)| (name.into(), value)).collect();
        let servers =
            vec![serve(&mut etcd, file("etcd.log").as_ref()), serve(&mut apiserver, file("api.log").as_ref())];
        let mut cluster = Self { environment, kubectl, servers, _ports: ports, scratch };
        cluster.start_controllers().await;
        cluster
    }

    async fn start_controllers(&mut self) {
        eventually_within(2 * PATIENCE, "the API server", async || {
            let log = || fs::read_to_string(self.scratch.path().join("api.log")).unwrap();
            assert!(self.servers.iter_mut().all(|server| server.exit_status().is_none()), "{}", log());
            tokio::time::sleep(Duration::from_millis(500)).await;
            run(self.kubectl(&["get", "--raw=/readyz"])).await.success.then_some(())
        })
        .await;
        let mut manager = command(&program("kube-controller-manager").await, &["--controllers", CONTROLLERS]);
        manager.args(["--secure-port=0", "--leader-elect=false", "--kubeconfig", &self.environment["KUBECONFIG"]]);
        self.servers.push(serve(&mut manager, &self.scratch.path().join("controllers.log")));
    }

    fn kubectl(&self, args: &[&str]) -> Command {
        let mut kubectl = command(&self.kubectl, args);
        kubectl.env_clear().envs(&self.environment);
        kubectl
    }
}

/// One test's part of the shared cluster.
pub struct Namespace {
    cluster: &'static Cluster,
    name: &'static str,
}

impl Namespace {
    /// It does not exist until something creates it.
    pub async fn named(name: &'static str) -> Self {
        static SHARED: OnceCell<Cluster> = OnceCell::const_new();
        Self { cluster: SHARED.get_or_init(Cluster::start).await, name }
    }

    pub async fn kubectl(&self, args: &[&str]) -> Ended {
        run(self.cluster.kubectl(&[args, &["--namespace", self.name]].concat())).await
    }

    pub async fn create(&self, object: Value) {
        let create = self.cluster.kubectl(&["create", "--filename=-", "--namespace", self.name]);
        run_with_input(create, &object.to_string()).await.ok();
    }

    /// One object as `kind/name`, or a list as `kind,kind`.
    pub async fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.kubectl(&["get", what, "--output=json"]).await.ok()).unwrap()
    }

    pub async fn names(&self, kinds: &str) -> Vec<String> {
        self.kubectl(&["get", kinds, "--output=name"]).await.ok().lines().map(String::from).collect()
    }

    pub async fn secret(&self, name: &str, key: &str) -> String {
        let secret = self.get(&format!("secret/{name}")).await;
        String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][key])).unwrap()).unwrap()
    }

    pub async fn setline(&self, args: &[&str], input: &str) -> Ended {
        let mut setline = setline_command(&[args, &["--namespace", self.name]].concat(), &Settings::new());
        setline.env_clear().envs(&self.cluster.environment);
        run_with_input(setline, input).await
    }

    /// Runs `setline deploy`, and says of each pod that it is ready.
    pub async fn deploy(&self, args: &[&str]) -> Ended {
        let args = [&["deploy", "--timeout=120"], args].concat();
        tokio::select! {
            ended = self.setline(&args, "") => ended,
            never = self.act_as_kubelet() => match never {},
        }
    }

    async fn act_as_kubelet(&self) -> Infallible {
        let ready = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            self.report_pending_pods(&ready).await;
        }
    }

    /// Gives a status to the pods that have not started, and says whether there were any.
    pub async fn report_pending_pods(&self, status: &Value) -> bool {
        let pods = self.kubectl(&["get", "pods", "--field-selector=status.phase=Pending", "--output=name"]).await.ok();
        let patch = format!("--patch={}", json!({"status": status}));
        let args = ["patch", "--subresource=status", "--type=merge", &patch].into_iter().chain(pods.lines());
        !pods.is_empty() && self.kubectl(&args.collect::<Vec<_>>()).await.success
    }
}
