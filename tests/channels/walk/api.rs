//! Every route in the OpenAPI document.

use std::iter::repeat;

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn nothing_beyond_a_key_s_role_and_scope_can_be_read_or_changed() {
    let walk = Walk::start().await;
    let (own, stranger) = (walk.tenant(None).await, walk.tenant(None).await);
    let neighbour = walk.tenant(Some(&own)).await;
    let tenants = [&own, &neighbour, &stranger];
    let apis = join_all(walk.callers.iter().map(|caller| caller.sign_in(&walk.setline.api, &own))).await;
    walk.settle().await;
    let before = walk.state().await;

    for (caller, api) in walk.callers.iter().zip(&apis) {
        let (reached, beyond) = tenants.split_at(caller.scope as usize + 1);
        let hidden = own.foreign_ids(beyond);
        for (route, path) in walk.routes.iter().flat_map(|it| repeat(it).zip(it.mixes(tenants))) {
            let allows = |tenant: &&Tenant| caller.may(route) && route.leads_to(tenant, &path);
            if !reached.iter().any(allows) {
                let reply = route.call(api, &path, &own, &walk.receiver).await;
                assert!(matches!(reply.status, 403 | 404), "{caller:?} {} {path}: {reply:?}", route.operation);
            } else if route.method == Method::GET {
                let filters = route.query.iter().flat_map(|name| beyond.iter().map(move |it| (name, it.id(name))));
                for query in filters.map(|(name, id)| format!("?{name}={id}")).chain([String::new()]) {
                    let reply = api.get(&format!("{path}{query}")).await;
                    let leaks = reply.status == 200 && hidden.iter().any(|id| reply.body.contains(*id));
                    assert!(!leaks && reply.status < 500, "{caller:?} {path}{query}: {}", reply.body);
                }
            }
        }
    }
    assert!(walk.state().await == before, "a refused request changed something");
    assert_eq!(walk.receiver.connections(), 0);
}

#[tokio::test]
async fn a_put_to_another_s_id_makes_something_new() {
    let walk = Walk::start().await;
    for route in walk.routes.iter().filter(|route| route.method == Method::PUT) {
        let (own, stranger) = (walk.tenant(None).await, walk.tenant(None).await);
        let (api, before) = (&walk.setline.api, walk.setline.api.get(&route.of(&stranger)).await.expect(200));
        let path = route.mixing(&own, route.path.matches('{').count() - 1, &stranger);
        let body = if route.operation == "put_user" { json!({}) } else { channel(&walk.receiver) };
        assert_ne!(api.put(&path, body).await.expect(201)["id"], before["id"]);
        assert_eq!(api.get(&route.of(&stranger)).await.expect(200), before);
    }
}

#[tokio::test]
async fn everything_within_them_works_and_each_change_is_audited() {
    let walk = Walk::start().await;
    let owner = &walk.setline.api;
    for caller in &walk.callers {
        let mut own = walk.tenant(None).await;
        let api = caller.sign_in(owner, &own).await;
        let key = api.get("/v1/me").await.expect(200)["id"].clone();
        let newest_entry = async || owner.get("/v1/audit?limit=1").await.expect(200)["data"][0].clone();
        let mut last_entry = newest_entry().await;
        for route in walk.routes.iter().filter(|route| caller.may(route)) {
            let reply = route.call(&api, &route.of(&own), &own, &walk.receiver).await;
            assert!(reply.status < 300, "{caller:?} {}: {reply:?}", route.operation);
            // Confirming a confirmed channel changes nothing.
            let unaudited = ["publish_event", "publish_batch", "preview_channel", "confirm_channel"];
            if route.method != Method::GET && !unaudited.contains(&route.operation.as_str()) {
                assert!(caller.role >= Role::Admin, "{caller:?} changed something with {}", route.operation);
                let entry = newest_entry().await;
                assert!(entry != last_entry && entry["keyId"] == key, "{} is not audited", route.operation);
                last_entry = entry;
            }
            if route.operation == "delete_channel" {
                // Its alias needs one too.
                let (_, next) = owner.channel_of(&own.path(), &walk.receiver.url(), channel(&walk.receiver)).await;
                own.0.insert("channel", text(&next["id"]).into());
            }
        }
    }
}
