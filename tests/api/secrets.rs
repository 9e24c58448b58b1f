//! What must never be readable.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::prelude::*;

#[tokio::test]
async fn no_url_secret_or_key_shows_in_the_database_the_logs_or_the_api() {
    let mut app = hooked(json!({})).await;
    let (path, query, header, imported) = ("pathT0kenXq7", "queryT0kenZp4", "headerT0kenWm9", "importedSecretVn2");
    // One receiver echoes the URL in its answer, as error pages do. The other hangs until the timeout.
    let (echoing, silent) = (Receiver::start().await, Receiver::answering(Answer::ok().hang()).await);
    echoing.script(|request| Answer::status(404).body(format!("Cannot POST {}", request.path)));
    for receiver in [&echoing, &silent] {
        let fields = json!({"secret": imported, "headers": {"X-Token": header}, "timeout": 1, "retry": {"delays": []}});
        app.api.channel(&format!("{}/{path}?token={query}", receiver.url()), fields).await;
    }
    app.api.publish(1).await;
    app.api.messages_in("delivered", 1).await;

    let mut shown = String::new();
    for message in app.api.messages_in("dead", 2).await {
        shown += &format!("{message} {:?}", app.api.attempts(text(&message["id"]), 1).await);
    }
    shown += &app.api.get(&format!("{USER}/channels")).await.body;
    assert_eq!(app.api.get(&app.channel).await.expect(200)["url"], format!("http://{}/…", app.receiver.address()));
    for node in app.setline.nodes() {
        node.stop().await;
    }

    let (dump, logs, settings) = (app.setline.database.dump().await, app.setline.logs(), &app.setline.settings);
    assert!(dump.contains("order.refunded") && !logs.is_empty());
    let password = |setting: &str| settings[setting].split([':', '@']).nth(2).unwrap();
    let encoded = [&app.secret["whsec_".len()..], &settings["SETLINE_MASTER_KEY"]];
    let plain = [path, query, header, imported, &settings["SETLINE_OWNER_KEY"]];
    let texts = plain.into_iter().chain(encoded).chain(["SETLINE_DATABASE_URL", "SETLINE_AMQP_URL"].map(password));
    // A dump shows binary columns in hex.
    let mut forbidden: Vec<String> = texts.flat_map(|text| [text.to_owned(), hex::encode(text)]).collect();
    forbidden.extend(encoded.map(|key| hex::encode(STANDARD.decode(key).unwrap())));
    for (place, content) in [("dump", dump), ("logs", logs), ("API", shown)] {
        for secret in &forbidden {
            assert!(!content.contains(secret), "{secret} is in the {place}");
        }
    }
}
