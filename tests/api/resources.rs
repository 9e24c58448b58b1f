//! Services, event types and users, and what all routes have in common.

use crate::prelude::*;

async fn api_only() -> Setline {
    Setline::builder().dispatchers(0).start().await
}

#[tokio::test]
async fn each_kind_is_made_found_renamed_and_deleted_by_id_or_name() {
    let setline = api_only().await;
    let api = &setline.api;
    for collection in ["/v1/services".into(), format!("{SERVICE}/event_types"), format!("{SERVICE}/users")] {
        let created = api.create(&collection, "first").await;
        let id = text(&created["id"]);
        api.post(&collection, json!({"name": "first"})).await.problem(409, "first");
        api.post(&collection, json!({"name": ""})).await.problem(422, "name");
        for address in [id, "first"] {
            assert_eq!(api.get(&format!("{collection}/{address}")).await.expect(200)["id"], id);
        }

        api.patch(&format!("{collection}/{id}"), json!({"name": "second"})).await.expect(200);
        api.get(&format!("{collection}/first")).await.problem(404, "first");
        assert!(each(&api.list(&collection).await, "name").contains(&"second"));

        api.delete(&format!("{collection}/second")).await.ok();
        api.get(&format!("{collection}/second")).await.problem(404, "second");
        assert!(!each(&api.list(&collection).await, "id").contains(&id));
        assert!(each(&api.list(&format!("{collection}?deleted=true")).await, "id").contains(&id));
        assert_ne!(api.create(&collection, "second").await["id"], id);
    }
}

#[tokio::test]
async fn put_makes_a_user_once() {
    let setline = api_only().await;
    let path = format!("{SERVICE}/users/zo%C3%AB@example.com");
    let created = setline.api.put(&path, json!({})).await.expect(201);
    assert_eq!(created["name"], "zoë@example.com");
    assert_eq!(setline.api.put(&path, json!({})).await.expect(200)["id"], created["id"]);
}

#[tokio::test]
async fn a_deleted_user_keeps_its_history_and_its_name_starts_empty() {
    let app = hooked(json!({})).await;
    let event = app.api.publish(1).await;
    app.api.messages_in("delivered", 1).await;
    let by_id = format!("{SERVICE}/users/{}", text(&app.api.get(USER).await.expect(200)["id"]));

    app.api.delete(USER).await.ok();
    for user in [USER, &by_id] {
        app.api.post(&format!("{user}/events"), json!({"eventType": EVENT_TYPE})).await.problem(404, "user");
    }
    app.api.create(&format!("{SERVICE}/users"), "acme").await;
    for list in ["channels", "events", "messages"] {
        assert!(app.api.list(&format!("{USER}/{list}")).await.is_empty(), "{list}");
    }
    assert_eq!(each(&app.api.list(&format!("{by_id}/events")).await, "id"), [&event]);
    assert_eq!(each(&app.api.list(&format!("{by_id}/messages")).await, "eventId"), [&event]);
}

#[tokio::test]
async fn a_deleted_service_cancels_its_work_and_keeps_its_history() {
    let app = hooked(distant_retry()).await;
    app.receiver.answer(Answer::status(500));
    app.api.publish(1).await;
    let by_id = format!("/v1/services/{}", text(&app.api.get(SERVICE).await.expect(200)["id"]));

    app.api.delete(SERVICE).await.ok();
    app.api.get(USER).await.problem(404, "shop");
    let canceled = async || app.api.list(&format!("{by_id}/messages?state=canceled")).await.pop();
    eventually("the message to be canceled", canceled).await;
    app.api.create("/v1/services", "shop").await;
    assert!(app.api.list(&format!("{SERVICE}/users")).await.is_empty());
}

#[tokio::test]
async fn one_user_cannot_be_used_to_reach_anothers_things() {
    let app = hooked(json!({})).await;
    let event = app.api.publish(1).await;
    let message = format!("{USER}/messages/{}", app.receiver.first().await.message_id());
    app.api.create(&format!("{SERVICE}/users"), "other").await;

    for path in [app.channel.clone(), format!("{USER}/events/{event}"), format!("{message}/attempts"), message] {
        app.api.get(&path).await.expect(200);
        app.api.get(&path.replace("/acme/", "/other/")).await.expect(404);
    }
}

#[tokio::test]
async fn the_key_goes_in_either_header() {
    let setline = api_only().await;
    let (api, key) = (&setline.api, &setline.settings["SETLINE_OWNER_KEY"]);
    Reply::to(api.anonymous(Method::GET, SERVICE).bearer_auth(key)).await.expect(200);
    Reply::to(api.anonymous(Method::GET, SERVICE)).await.problem(401, "key");
    api.with_key(&format!("{key}x")).get(SERVICE).await.problem(401, "key");
}

#[tokio::test]
async fn every_documented_route_wants_a_key() {
    let setline = api_only().await;
    let document = Reply::to(setline.api.anonymous(Method::GET, "/openapi.json")).await.expect(200);
    assert!(text(&document["openapi"]).starts_with("3."));
    let paths = document["paths"].as_object().unwrap();
    assert!(paths["/v1/services/{service}/users/{user}/events"]["post"].is_object());

    for (path, operations) in paths.iter().filter(|(path, _)| path.starts_with("/v1/services")) {
        let path = path.replace("{service}", "shop").replace("{user}", "acme").replace(['{', '}'], "");
        for method in
            ["get", "post", "put", "patch", "delete"].into_iter().filter(|method| operations[method].is_object())
        {
            let reply = Reply::to(setline.api.anonymous(method.to_uppercase().parse().unwrap(), &path)).await;
            assert_eq!(reply.status, 401, "{method} {path}");
        }
    }
}
