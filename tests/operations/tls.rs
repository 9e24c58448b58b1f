//! TLS to PostgreSQL and RabbitMQ.

use serde_json::json;
use setline_tests::*;

use crate::support::programs::run;
use crate::support::secure_servers::SecureServers;

#[tokio::test]
async fn an_event_is_delivered_with_both_servers_verified() {
    let servers = SecureServers::shared().await;
    let (database, url) = servers.database().await;
    let authority = servers.postgres_identity.authority_file();
    let setline = Setline::builder()
        .database(database)
        .env("SETLINE_DATABASE_URL", format!("{url}?sslmode=verify-full&sslrootcert={authority}"))
        .env("SETLINE_AMQP_URL", servers.amqps_url("tls"))
        .env("SSL_CERT_FILE", servers.rabbit_identity.authority_file())
        .start()
        .await;
    let receiver = Receiver::answering(Answer::status(500)).await;
    setline.api.channel(&receiver.url(), json!({"retry": {"delays": []}})).await;

    // In through ingest's connection to the broker, and out through the dispatcher's.
    let amqp = Amqp::connect(&servers.plain_amqp_url("tls")).await;
    amqp.publish("shop.order.paid", json!({"user": "acme"})).await;
    receiver.first().await;
    amqp.take("setline.dead-letters").await;
}

#[tokio::test]
async fn a_database_with_the_wrong_authority_or_name_is_refused() {
    let servers = SecureServers::shared().await;
    let (database, url) = servers.database().await;
    let refuses = async |url: &str, authority: String| {
        let url = format!("{url}?sslmode=verify-full&sslrootcert={authority}");
        let settings = Settings::from([("SETLINE_DATABASE_URL".into(), url)]);
        let ended = run(setline_command(&["migrate"], &settings)).await;
        ended.refused("SETLINE_DATABASE_URL");
        ended.refused("certificate");
    };
    tokio::join!(
        refuses(&url, servers.rabbit_identity.authority_file()),
        refuses(&database.url, servers.postgres_identity.authority_file()),
    );
}

#[tokio::test]
async fn a_broker_with_the_wrong_authority_or_name_is_refused() {
    let servers = SecureServers::shared().await;
    let (_, mut settings) = Setline::builder().prepare().await;
    run(setline_command(&["migrate"], &settings)).await.ok();
    let url = servers.amqps_url("%2f");
    let by_address = url.replace("localhost", "127.0.0.1");
    for (url, identity) in [(url, &servers.postgres_identity), (by_address, &servers.rabbit_identity)] {
        settings.extend([("SETLINE_AMQP_URL".into(), url), ("SSL_CERT_FILE".into(), identity.authority_file())]);
        let dispatcher = Node::spawn("dispatcher", &settings);
        eventually("a complaint about the certificate", async || {
            dispatcher.log().contains("certificate").then_some(())
        })
        .await;
    }
}
