//! What this version must do with any release's database, on any later day.

use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use setline_tests::*;

use super::site::Site;
use super::{AWKWARD, Fixture, HEADER, ORDERS_PATH};

pub async fn and_carry_on(Fixture { dump, notes }: &Fixture) {
    let site = Site::start().await;
    site.load(dump);
    let builder = site.setline().unseeded().dispatchers(0).env("SETLINE_MASTER_KEY", text(&notes["masterKey"]));
    let mut setline = builder.start().await;
    let owner = setline.api.with_key(text(&notes["ownerKey"]));
    let key = |name| owner.with_key(text(&notes["keys"][name]));

    for (path, then) in notes["answers"].as_object().unwrap() {
        assert_holds(&owner.get(path).await.expect(200), &serde_json::from_str(text(then)).unwrap(), path);
    }
    assert_eq!(key("member").get(&format!("{USER}/events")).await.body.matches(AWKWARD).count(), 3);
    key("revoked").get(SERVICE).await.expect(401);

    // Four messages were pending and one dead, and a new event makes three more.
    setline.add_dispatcher().await;
    let dead = owner.messages_in("dead", 1).await;
    owner.act(&format!("{USER}/messages/{}/resend", text(&dead[0]["id"]))).await.expect(202);
    key("publisher").publish(AWKWARD).await;
    owner.messages_in("delivered", 5 + 4 + 1 + 3).await;
    assert_delivered(&site, &notes["secrets"]).await;

    // The schema still guards, and what the old version had yet to announce and count is not lost.
    let refund = json!({"eventType": "order.refunded", "payload": {}});
    owner.post(&format!("{USER}/events"), refund).await.problem(422, "schema");
    let amqp = setline.amqp().await;
    while amqp.take("setline.dead-letters").await.routing_key.as_str() != format!("blog.{EVENT_TYPE}") {}
    let is_counted = async || (owner.get("/v1/services/blog/stats").await.ok()["totals"]["dead"] != 0).then_some(());
    eventually("the blog's dead message to be counted", is_counted).await;
}

async fn assert_delivered(site: &Site, secrets: &Value) {
    let (orders, others): (Vec<_>, Vec<_>) =
        site.webhooks.requests().into_iter().partition(|request| request.path == ORDERS_PATH);
    assert_eq!(others.iter().map(Received::text).collect::<Vec<_>>(), [r#"{"refund": 10.50}"#]);
    assert_eq!((orders.len(), site.slack.requests().len()), (3, 2));
    for request in &orders {
        assert!(request.text().contains(AWKWARD), "{}", request.text());
        assert_eq!(request.header(HEADER.0), HEADER.1);
    }
    let has_switched = text(&secrets["switchesAt"]).parse::<DateTime<Utc>>().unwrap() < Utc::now();
    verify_signatures(text(&secrets[if has_switched { "new" } else { "old" }]), "Setline", &orders).await;
}

/// A later version may add fields, but not drop or change one.
fn assert_holds(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(fields)) => {
            for (name, field) in fields {
                let place = format!("{place} {name}");
                assert_holds(now.get(name).unwrap_or_else(|| panic!("{place} is gone")), field, &place);
            }
        }
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => {
            now.iter().zip(then).for_each(|(now, then)| assert_holds(now, then, place));
        }
        _ => assert_eq!(now, then, "{place}"),
    }
}
