//! Requests as people and their tools really write them.

use crate::prelude::*;

#[tokio::test]
async fn case_spaces_and_line_ends_make_no_difference() {
    let (setline, receiver) = (ingest_only().await, Receiver::start().await);
    let api = &setline.api;
    let fields = json!({
        "URL": format!(" {}\r\n", receiver.url().replace("http", "HTTP")),
        "Event-Types": [" Order.Paid\n"], "type": " Webhook", "ordered": "TRUE", "max_concurrency": 5.0,
    });
    let channel =
        api.post("/v1/services/SHOP/users/%20acme/channels", format!("\u{feff}{fields}\r\n")).await.expect(201);
    assert_eq!(
        json!([channel["eventTypes"], channel["ordered"], channel["maxConcurrency"]]),
        json!([[EVENT_TYPE], true, 5])
    );

    let id = api.publish_as(USER, " ORDER.PAID ", 1).await;
    let query = format!("State=Pending&event={}&from=2020/1/1+0:00+GMT&to=&LIMIT=+5", id.to_uppercase());
    assert_eq!(api.list(&format!("{USER}/messages?{query}")).await.len(), 1);

    let bearer = format!("bearer  {}", setline.settings["SETLINE_OWNER_KEY"]);
    Reply::to(api.with_key("").request(Method::GET, SERVICE).header("authorization", bearer)).await.expect(200);
}

#[tokio::test]
async fn what_cannot_be_read_is_told_why() {
    let Setline { api, .. } = &ingest_only().await;
    for (query, cause) in
        [("limt=5", "`limit`"), ("curser=1", "`cursor`"), ("usr=a", "`user`"), ("to=2027-02-30", "no such")]
    {
        api.get(&format!("{SERVICE}/events?{query}")).await.problem(422, cause);
    }
    let post = || api.request(Method::POST, &format!("{SERVICE}/users"));
    let utf16: Vec<u8> = "\u{feff}{}".encode_utf16().flat_map(u16::to_le_bytes).collect();
    Reply::to(post().body(utf16)).await.problem(400, "UTF-8");
    Reply::to(post().header("content-encoding", "gzip").body("\x1f")).await.problem(400, "Content-Encoding");
}

#[tokio::test]
async fn null_puts_a_switch_back_to_off() {
    let (Setline { api, .. }, receiver) = (&ingest_only().await, Receiver::start().await);
    let (channel, _) = api.channel(&receiver.url(), json!({})).await;
    for (path, switch) in [(channel.as_str(), "ordered"), (SERVICE, "requireConfirmation")] {
        assert_eq!(api.patch(path, json!({switch: true})).await.expect(200)[switch], true);
        assert_eq!(api.patch(path, json!({})).await.expect(200)[switch], true);
        assert_eq!(api.patch(path, json!({switch: null})).await.expect(200)[switch], false);
    }
}
