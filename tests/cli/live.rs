//! `tail`, `listen` and `replay`.

use crate::prelude::*;
use crate::terminal::shows;

#[tokio::test]
async fn tail_shows_each_new_attempt_once_and_replay_runs_to_its_end() {
    let setline = Setline::start().await;
    let (terminal, receiver) =
        (Terminal::of(&setline), Receiver::answering(Answer::status(500).body("\x1b[2Jno")).await);
    setline.api.channel(&receiver.url(), json!({"retry": {"delays": [0.1]}})).await;
    setline.api.publish(1).await;
    let old = setline.api.messages_in("dead", 1).await.remove(0);
    let old = text(&old["id"]);
    // These push the old message out of the newest that are watched.
    setline.api.create(&format!("{SERVICE}/users"), "other").await;
    let (other, _) = setline.api.channel_of(&format!("{SERVICE}/users/other"), &receiver.url(), json!({})).await;
    receiver.answer(Answer::ok());
    terminal.pipe(&"{}\n".repeat(200), "publish -f - -u other -e order.paid").await;
    setline.api.messages_in("delivered", 200).await;
    setline.api.delete(&other).await.ok();

    let (tail, as_json) =
        tokio::join!(terminal.start("tail", "Ctrl-C"), terminal.start("tail --failed --json", "Ctrl-C"));
    terminal.ok(&format!("message resend {old}")).await;
    shows(&tail, &format!("#3  {old}")).await;
    receiver.answer(Answer::status(500).body("\x1b[2Jno"));
    setline.api.publish(2).await;
    let shown = shows(&tail, "FAIL").await;
    assert!(shown.contains(r"\u001b[2Jno") && !shown.contains('\x1b'), "{shown}");
    let dead = setline.api.messages_in("dead", 1).await.remove(0);

    receiver.answer(Answer::ok());
    let replay = terminal.json("replay --from 1h").await;
    assert_eq!((&replay["state"], &replay["queued"]), (&json!("done"), &json!(1)));
    assert!(terminal.ok("replay list").await.contains(text(&replay["id"])));
    let shown = shows(&tail, &format!("#3  {}", text(&dead["id"]))).await;
    assert_eq!(shown.matches(text(&dead["id"])).count(), 3, "{shown}");
    assert!(!shown.contains("other"), "{shown}");

    let failures = shows(&as_json, r#""number":2"#).await;
    let last: Value = serde_json::from_str(failures.lines().last().unwrap()).unwrap();
    assert!(!failures.contains(r#""status":200"#) && last["status"] == 500, "{failures}");
}

#[tokio::test]
async fn listen_confirms_verifies_and_takes_its_channel_away() {
    let setline = Setline::start().await;
    setline.api.patch(SERVICE, json!({"requireConfirmation": true, "brand": "Shop"})).await.expect(200);
    let mut listener = Terminal::of(&setline).start("listen --user acme", "Listening").await;
    setline.api.publish(json!("hello\u{9b}")).await;
    let shown = shows(&listener, r#""data":"hello\u009b""#).await;
    assert!(shown.contains("verified: order.paid"), "{shown}");

    let url = shown.split_whitespace().find(|word| word.starts_with("http://")).unwrap();
    let forged = Api::new(url, "").anonymous(http::Method::POST, "").body("forged");
    let forged =
        forged.header("webhook-timestamp", chrono::Utc::now().timestamp()).header("webhook-signature", "v1,AA==");
    assert_eq!(Reply::to(forged).await.status, 401);
    assert!(!shows(&listener, "its signature is wrong").await.contains("forged"));

    listener.stop().await;
    assert_eq!(setline.api.list(&format!("{USER}/channels")).await, [] as [Value; 0]);
}
