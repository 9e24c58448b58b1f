//! Listing events and messages.

use crate::prelude::*;

#[tokio::test]
async fn pages_skip_and_repeat_nothing_when_times_are_equal() {
    let app = hooked(json!({})).await;
    let batch = json!({"events": vec![json!({"user": "acme", "eventType": EVENT_TYPE}); 25]});
    let answer = app.api.post(&format!("{SERVICE}/events"), batch).await.expect(202);
    let mut newest_first = each(answer["data"].as_array().unwrap(), "id");
    newest_first.reverse();

    for owner in [SERVICE, USER] {
        assert_eq!(each(&app.api.list(&format!("{owner}/events?limit=7")).await, "id"), newest_first);
        assert_eq!(each(&app.api.list(&format!("{owner}/messages?limit=5")).await, "eventId"), newest_first);
    }
    let page = app.api.get(&format!("{USER}/events?limit=7")).await.expect(200);
    assert_eq!(page["data"].as_array().unwrap().len(), 7);
}

#[tokio::test]
async fn filters_narrow_the_lists() {
    let app = hooked(json!({})).await;
    let (api, failing) = (&app.api, Receiver::answering(Answer::status(500)).await);
    let other = format!("{SERVICE}/users/other");
    api.put(&other, json!({})).await.ok();
    let (_, channel) =
        api.channel_of(&other, &failing.url(), json!({"eventTypes": ["*"], "retry": {"delays": []}})).await;

    let paid = api.publish(1).await;
    api.messages_in("delivered", 1).await;
    let refunded = api.publish_as(&other, "order.refunded", 2).await;
    api.messages_in("dead", 1).await;
    let later = api.get(&format!("{other}/events/{refunded}")).await.expect(200);
    let between = text(&later["createdAt"]);

    let for_both = [
        ("eventType=order.paid".to_owned(), &paid),
        ("event_type=order.refunded".into(), &refunded),
        ("user=other".into(), &refunded),
        (format!("to={between}"), &paid),
        (format!("from={between}"), &refunded),
    ];
    let for_messages = [
        ("state=dead".to_owned(), &refunded),
        (format!("channel={}", text(&channel["id"])), &refunded),
        (format!("event={paid}"), &paid),
    ];
    for (filter, event) in &for_both {
        assert_eq!(each(&api.list(&format!("{SERVICE}/events?{filter}")).await, "id"), [*event], "{filter}");
    }
    for (filter, event) in for_both.iter().chain(&for_messages) {
        assert_eq!(each(&api.list(&format!("{SERVICE}/messages?{filter}")).await, "eventId"), [*event], "{filter}");
    }
    assert!(api.list(&format!("{USER}/messages?state=dead")).await.is_empty());
}

#[tokio::test]
async fn a_bad_query_is_named() {
    let setline = Setline::start().await;
    for (query, cause) in [
        ("stat=dead", "state"),
        ("state=gone", "state"),
        ("from=soon", "from"),
        ("limit=many", "limit"),
        ("cursor=!", "cursor"),
    ] {
        setline.api.get(&format!("{USER}/messages?{query}")).await.problem(422, cause);
    }
}
