//! Running Setline: traces, metrics, Kubernetes, TLS and backups.

mod dashboards;
mod kubernetes;
mod restore;
mod tls;
mod traces;

mod support {
    pub mod certificates;
    pub mod cluster;
    pub mod collector;
    pub mod pod;
    pub mod programs;
    pub mod secure_servers;
}
