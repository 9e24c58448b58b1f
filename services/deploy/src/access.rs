//! How to reach an installation, read back from the cluster.

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use crate::object::{Object, items, text};
use crate::program::json;
use crate::release::Release;

pub async fn print(release: &Release, hide_secrets: bool) -> Result<()> {
    let objects = release.objects("deployments,statefulsets,services").await?;
    let find = |kind, component| objects.iter().find(|object| object.is(kind, component));
    let ingest = find("Deployment", "ingest").context("the release has no ingest Deployment")?;
    let api = find("Service", "api").context("the release has no API Service")?;
    let show = async |variable: &Value| {
        if hide_secrets { Ok(format!("in {}", location(variable))) } else { secret(release, variable).await }
    };

    println!("Setline is ready.\n");
    let public_url = variable(ingest, "SETLINE_PUBLIC_URL")["value"].as_str().map(String::from);
    let address = public_url.or_else(|| load_balancer(api)).unwrap_or_else(|| forwarded(release, api, 8080, "http"));
    println!("API and UI  {address}");
    println!("API key     {}", show(variable(ingest, "SETLINE_OWNER_KEY")).await?);
    if let Some((server, service)) = find("StatefulSet", "grafana").zip(find("Service", "grafana")) {
        println!("Grafana     {}", forwarded(release, service, 3000, "3000"));
        println!("            user admin, password {}", show(variable(server, "GF_SECURITY_ADMIN_PASSWORD")).await?);
    }
    let master_key = location(variable(ingest, "SETLINE_MASTER_KEY"));
    println!("\nBack up {master_key}. Without it, no channel in the database can be used.");
    Ok(())
}

/// An entry of a workload's `env`, or null.
fn variable<'a>(workload: &'a Object, name: &str) -> &'a Value {
    let mut env = items(&workload.0["spec"]["template"]["spec"]["containers"][0]["env"]);
    env.find(|variable| variable["name"] == name).unwrap_or(&Value::Null)
}

/// The Secret that a variable comes from, and the key in it.
fn source(variable: &Value) -> (&str, &str) {
    let reference = &variable["valueFrom"]["secretKeyRef"];
    (text(&reference["name"]), text(&reference["key"]))
}

fn location(variable: &Value) -> String {
    let (name, key) = source(variable);
    format!("the key {key} of the Secret {name}")
}

async fn secret(release: &Release, variable: &Value) -> Result<String> {
    let (name, key) = source(variable);
    let secret = json(&mut release.kubectl(&["get", "secret", name, "--output=json"])).await?;
    Ok(String::from_utf8(BASE64_STANDARD.decode(text(&secret["data"][key]))?)?)
}

fn load_balancer(service: &Object) -> Option<String> {
    let balancer = &service.0["status"]["loadBalancer"]["ingress"][0];
    let host = balancer["hostname"].as_str().or(balancer["ip"].as_str())?;
    Some(format!("http://{host}:{}", service.0["spec"]["ports"][0]["port"]))
}

fn forwarded(release: &Release, service: &Object, local_port: u16, service_port: &str) -> String {
    let command = release.advice(&format!("port-forward service/{} {local_port}:{service_port}", service.name()));
    format!("http://localhost:{local_port}, while this runs:\n            {command}")
}
