//! The chart, through `setline deploy` and `setline destroy`.

use std::fs;

use serde_json::{Value, json};
use setline_local::{Scratch, free_port};
use setline_tests::*;

use crate::support::cluster::Namespace;
use crate::support::collector::{Collector, HTTP};
use crate::support::pod::Pod;
use crate::support::programs::repository;
use crate::support::secure_servers::SecureServers;

const OWN_SERVERS: &str = "--set=postgresql.urlFrom.name=database,rabbitmq.urlFrom.name=broker";

#[tokio::test]
async fn a_trial_is_installed_upgraded_and_destroyed_under_the_restricted_profile() {
    let namespace = Namespace::named("trial").await;
    let installed = namespace.deploy(&["--trial", "--image=setline:1"]).await;
    assert!(installed.stderr.contains("dispatcher  2 of 2 ready"), "{installed:?}");
    let printed = installed.ok();
    assert!(printed.contains(&namespace.secret("setline-keys", "SETLINE_OWNER_KEY").await), "{printed}");
    assert!(printed.contains("service/setline-api 8080:http") && printed.contains("setline-grafana"), "{printed}");
    assert_eq!(namespace.names("pods").await.len(), 2 + 2 + 5);
    namespace
        .kubectl(&["run", "plain", "--image=plain", r#"--overrides={"spec":{"serviceAccountName":"setline-pods"}}"#])
        .await
        .refused("restricted");

    let keys = namespace.get("secret/setline-keys").await["data"].take();
    let database = namespace.get("pod/setline-postgresql-0").await["metadata"]["uid"].take();
    let printed = namespace.deploy(&["--image=setline:2", "--hide-secrets"]).await.ok();
    assert!(!printed.contains(&namespace.secret("setline-keys", "SETLINE_OWNER_KEY").await), "{printed}");
    let dispatcher = namespace.get("deployment/setline-dispatcher").await;
    assert_eq!(dispatcher["spec"]["template"]["spec"]["containers"][0]["image"], "setline:2");
    assert_eq!(namespace.get("secret/setline-keys").await["data"], keys);
    assert_eq!(namespace.get("pod/setline-postgresql-0").await["metadata"]["uid"], database);
    let overwrite = r#"--patch={"stringData":{"SETLINE_MASTER_KEY":"another"}}"#;
    namespace.kubectl(&["patch", "secret/setline-keys", overwrite]).await.refused("immutable");

    for answer in ["", "y\n"] {
        let declined = namespace.setline(&["destroy"], answer).await;
        declined.refused("nothing was deleted");
        assert!(declined.stdout.contains("data-setline-postgresql-0: THE DATABASE"), "{declined:?}");
    }
    assert_eq!(namespace.names("deployments,persistentvolumeclaims").await.len(), 2 + 5);
    namespace.setline(&["destroy"], " Setline\r\n").await.ok();
    let kinds = "all,persistentvolumeclaims,secrets,configmaps,networkpolicies,poddisruptionbudgets";
    eventually("an empty namespace", async || namespace.names(kinds).await.is_empty().then_some(())).await;
    namespace.setline(&["destroy", "--yes"], "").await.refused("has no release");
}

#[tokio::test]
async fn setline_runs_over_tls_with_what_the_chart_renders() {
    let (namespace, servers) = tokio::join!(Namespace::named("own"), SecureServers::shared());
    let (collector, receiver) = (Collector::start(HTTP, None).await, Receiver::start().await);
    namespace.kubectl(&["create", "namespace", "own"]).await.ok();
    for (name, identity) in [("database-ca", &servers.postgres_identity), ("broker-ca", &servers.rabbit_identity)] {
        let file = format!("--from-file=ca.crt={}", identity.authority_file());
        namespace.kubectl(&["create", "secret", "generic", name, &file]).await.ok();
    }
    let broker = format!("--from-literal=url={}", servers.amqps_url("chart"));
    namespace.kubectl(&["create", "secret", "generic", "broker", &broker]).await.ok();

    let [ingest_port, dispatcher_port, metrics @ ..] = [(); 4].map(|()| free_port().unwrap());
    let values = json!({
        "image": "setline:1",
        "postgresql": {"url": servers.database().await.1, "caSecret": "database-ca"},
        "rabbitmq": {"urlFrom": {"name": "broker"}, "caSecret": "broker-ca"},
        "listenAddress": "127.0.0.1",
        "ingest": {"ports": {"http": ingest_port.number(), "metrics": metrics[0].number()}},
        "dispatcher": {"ports": {"http": dispatcher_port.number(), "metrics": metrics[1].number()}},
        "egressAllow": ["127.0.0.0/8"],
        "publicUrl": format!("http://{}", ingest_port.address()),
        "tracing": {"endpoint": collector.endpoint},
        "monitoring": {"grafanaUrl": "http://localhost:3000"},
        "env": {"OTEL_BSP_SCHEDULE_DELAY": 50, "SETLINE_MAX_PAYLOAD_BYTES": 4_194_304},
    });
    let printed = deploy_values(&namespace, &values).await;
    let line = |label| printed.lines().find_map(|line| line.strip_prefix(label)).unwrap().trim();
    let api = Api::new(line("API and UI"), line("API key"));

    let (ingest, dispatcher) = tokio::join!(
        Pod::start(&namespace, "setline-ingest", ingest_port),
        Pod::start(&namespace, "setline-dispatcher", dispatcher_port),
    );
    api.seed().await;
    api.channel(&receiver.url(), json!({})).await;
    api.publish(1).await;
    let trace = receiver.first().await.header("traceparent")[3..35].to_owned();
    assert_eq!(collector.trace(&trace, 3).await[0].get("k8s.pod.name"), "a-pod");

    for mut pod in [ingest, dispatcher] {
        for probe in ["startupProbe", "livenessProbe", "readinessProbe"] {
            let request = &pod.container[probe]["httpGet"];
            assert_eq!(pod.status_of(text(&request["port"]), text(&request["path"])).await, 200);
        }
        assert_eq!(pod.status_of("metrics", "/metrics").await, 200);
        assert_eq!(pod.status_of("http", "/metrics").await, 404);
        pod.node.stop().await;
    }

    // The database is not ours to delete, so its key stays, and a new installation takes it up.
    let master_key = namespace.secret("setline-keys", "SETLINE_MASTER_KEY").await;
    assert!(namespace.setline(&["destroy", "--yes"], "").await.ok().contains("master key was kept"));
    deploy_values(&namespace, &values).await;
    assert_eq!(namespace.secret("setline-keys", "SETLINE_MASTER_KEY").await, master_key);

    namespace.kubectl(&["delete", "secret/setline-keys"]).await.ok();
    namespace.deploy(&[]).await.refused("the Secret setline-keys is gone");
}

async fn deploy_values(namespace: &Namespace, values: &Value) -> String {
    let scratch = Scratch::new().unwrap();
    let file = scratch.path().join("values.yaml");
    fs::write(&file, values.to_string()).unwrap();
    namespace.deploy(&["--values", file.to_str().unwrap()]).await.ok()
}

#[tokio::test]
async fn every_optional_object_is_accepted() {
    let namespace = Namespace::named("options").await;
    for (group, version, kind) in [
        ("monitoring.coreos.com", "v1", "ServiceMonitor"),
        ("monitoring.coreos.com", "v1", "PrometheusRule"),
        ("keda.sh", "v1alpha1", "ScaledObject"),
    ] {
        let plural = kind.to_lowercase() + "s";
        let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
        let versions = json!([{"name": version, "served": true, "storage": true, "schema": schema}]);
        let definition = json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.{group}")},
            "spec": {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": versions},
        });
        namespace.create(definition).await;
    }
    namespace.kubectl(&["wait", "customresourcedefinitions", "--all", "--for=condition=Established"]).await.ok();

    let values = json!({
        "image": "setline:1",
        "imagePullSecrets": [{"name": "registry"}],
        "postgresql": {"urlFrom": {"name": "database", "key": "uri"}},
        "rabbitmq": {"urlFrom": {"name": "broker"}},
        "smtp": {"url": "smtps://mail.example", "from": "Acme: Mail <mail@example.com>"},
        "oldMasterKeyFrom": {"name": "next-key"},
        "envFrom": [{"secretRef": {"name": "more"}}],
        "ingress": {"host": "hooks.example.com", "className": "any", "tlsSecret": "certificate"},
        "ingest": {"autoscaling": {"kind": "hpa"}},
        "dispatcher": {"autoscaling": {"kind": "keda", "prometheusUrl": "http://prometheus.example"}},
        "networkPolicy": {"apiFrom": [{"podSelector": {}}], "extraEgress": [{"ports": [{"port": 3128}]}]},
        "monitoring": {
            "prometheusOperator": {"enabled": true, "labels": {"release": "mine"}},
            "dashboards": {"enabled": true},
            "runbookUrl": "https://wiki.example.com/runbook",
        },
    });
    assert!(deploy_values(&namespace, &values).await.contains("API and UI  https://hooks.example.com\n"));
    assert_eq!(namespace.names("ingresses,horizontalpodautoscalers,poddisruptionbudgets").await.len(), 4);

    let monitor = namespace.get("servicemonitor/setline-metrics").await;
    let job = format!(r#"job="{}""#, text(&monitor["spec"]["endpoints"][0]["relabelings"][0]["replacement"]));
    let scaler = namespace.get("scaledobject/setline-dispatcher").await;
    assert!(text(&scaler["spec"]["triggers"][0]["metadata"]["query"]).contains(&job));
    let alerts = namespace.get("prometheusrule/setline-alerts").await;
    assert_eq!(alerts["metadata"]["labels"]["release"], "mine");
    for rule in alerts["spec"]["groups"][0]["rules"].as_array().unwrap() {
        assert!(text(&rule["expr"]).contains(&job), "{rule}");
        assert!(text(&rule["annotations"]["runbook_url"]).starts_with("https://wiki.example.com/runbook#"), "{rule}");
    }
    let overview = fs::read_to_string(repository("deploy/grafana/dashboards/overview.json")).unwrap();
    assert_eq!(namespace.get("configmap/setline-dashboards").await["data"]["setline-overview.json"], overview);
}

#[tokio::test]
async fn a_mistake_is_named_before_anything_is_made() {
    let namespace = Namespace::named("mistakes").await;
    for (args, cause) in [
        (&["--trial"][..], "--image"),
        (&["--image=setline:1"], "--trial"),
        (&["--image=setline:1", "--trial", "--set=dispatcher.replica=3"], "replica"),
        (&["--image=setline:1", "--trial", "--set=dispatcher.terminationGracePeriodSeconds=30"], "terminationGrace"),
        (
            &["--image=setline:1", "--trial", "--set=dispatcher.autoscaling.kind=keda,trial.monitoring=false"],
            "prometheusUrl",
        ),
    ] {
        namespace.setline(&[&["deploy"], args].concat(), "").await.refused(cause);
    }
    namespace.kubectl(&["get", "namespace", "mistakes"]).await.refused("not found");
}

#[tokio::test]
async fn a_pod_that_cannot_start_says_why_and_a_later_try_goes_through() {
    let namespace = Namespace::named("stuck").await;
    let crashing = json!({"initContainerStatuses": [{
        "name": "migrate", "image": "setline:1", "imageID": "", "ready": false, "restartCount": 1,
        "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        "lastState": {"terminated": {"exitCode": 1, "message": "SETLINE_DATABASE_URL: cannot connect\n"}},
    }]});
    let first = ["deploy", "--timeout=1", "--image=setline:1", OWN_SERVERS, "--set=oldMasterKeyFrom.name=retired"];
    namespace.setline(&first, "").await.refused("describe pods");
    eventually("pods", async || namespace.report_pending_pods(&crashing).await.then_some(())).await;
    let stuck = namespace.setline(&["deploy", "--timeout=1"], "").await;
    stuck.refused("0 of 2 ready: CrashLoopBackOff: SETLINE_DATABASE_URL: cannot connect");

    // A value is kept until it is given again, even as nothing.
    let has_old_key = async || {
        namespace.get("deployment/setline-ingest").await["spec"].to_string().contains("SETLINE_MASTER_KEY_OLD")
    };
    assert!(has_old_key().await);
    namespace.deploy(&["--set=oldMasterKeyFrom.name="]).await.ok();
    assert!(!has_old_key().await);
}

#[test]
fn the_chart_has_the_version_of_the_binary() {
    let chart = fs::read_to_string(repository("k8s/setline/Chart.yaml")).unwrap();
    assert!(chart.contains(&format!("version: {0}\nappVersion: \"{0}\"", env!("CARGO_PKG_VERSION"))), "{chart}");
}
