import pickle
import time
from datetime import UTC, date, datetime, timedelta

import pytest
from support import PAID, USER, client, hook, new_shop, next_webhook, pluck

import setline

RAW = '{"z":1.10, "a":123456789012345678901234567890,"s":"<\\u00e9é>"}'
SCOPES = [{}, {"user": USER}]


def test_services_event_types_and_users():
    shop = new_shop()
    client.service.update(shop, brand="Shop", header_prefix="svix", auto_disable={"after_seconds": 0})
    client.service.update(shop, header_prefix=None)
    service = client.service.get(shop)
    assert (service.brand, service.header_prefix, service.auto_disable["after_seconds"]) == ("Shop", None, 0)

    client.event_type.update(shop, "invoice.paid", example={"snake_case": 1, "camelCase": 2})
    assert client.event_type.get(shop, "invoice.paid").example == {"snake_case": 1, "camelCase": 2}
    client.event_type.delete(shop, "invoice.paid")
    assert pluck(client.event_type.list(shop, deleted=True), "name") == ["invoice.paid"]

    for name in "bc":
        client.user.upsert(shop, name)
    client.user.update(shop, USER, description="first")
    assert client.user.get(shop, USER).description == "first"
    users = client.user.list(shop, limit=2)
    assert pluck(users, "name") == ["c", "b", USER]
    assert pluck(client.user.list(shop, cursor=users.page().next_cursor), "name") == [USER]
    client.user.delete(shop, "b")
    client.user.erase(shop, "c")
    assert "c" not in pluck(client.user.list(shop, deleted=True), "name")
    assert pluck(users, "name") == [USER]

    client.service.delete(shop)
    assert list(client.service.list(search=shop)) == []


def test_an_event_arrives_byte_for_byte_verifies_and_is_in_the_history():
    shop = new_shop()
    secret = client.subscription.create(shop, USER, **hook(shop), format="raw").secret
    event = client.event.create(shop, USER, **PAID, payload=setline.RawJson(RAW.encode())).id
    body, headers = next_webhook(shop)
    assert body == RAW
    setline.verify(body, headers, secret)
    setline.verify(body, {"X-Setline-Signature": headers["x-setline-signature"]}, secret)

    message = headers["webhook-id"]
    for within in SCOPES:
        while client.message.get(shop, message, **within).state != "delivered":
            time.sleep(0.02)
        assert client.event.get(shop, event, **within).payload["z"] == 1.1
        assert pluck(client.event.list(shop, **within, **PAID, from_=date(2020, 1, 1)), "id") == [event]
        assert pluck(client.message.list(shop, **within, event=event), "id") == [message]
        assert pluck(client.message.attempts(shop, message, **within), "status")[0] == 200
        client.message.resend(shop, message, **within)
        assert next_webhook(shop)[0] == RAW
    assert client.service.stats(shop).totals.channels == 1
    client.event.erase_payload(shop, USER, event)
    assert client.event.get(shop, event).erased


def test_a_batch_has_a_result_for_each_event():
    shop = new_shop()
    client.channel.create(shop, USER, **hook(shop), format="raw")
    events = [{"user": USER, "event_type": "invoice.payd"}, {"user": USER, **PAID, "payload": setline.RawJson(RAW)}]
    bad, good = client.event.publish_batch(shop, events)
    assert (bad.status, bad.error.field, good.status) == (422, "eventType", 202)
    assert next_webhook(shop)[0] == RAW


def test_channel_controls_and_replays():
    shop = new_shop()
    at = shop, USER, "main"
    old = client.channel.upsert(*at, **hook(shop), description="kept", rate_limit=50, ordered=True)
    client.channel.update(*at, rate_limit=None, ordered=False)
    channel = client.channel.get(*at)
    assert (channel.description, channel.rate_limit, channel.ordered) == ("kept", None, False)

    secret = client.channel.rotate_secret(*at, overlap_seconds=60).secret
    client.channel.end_overlap(*at)
    assert client.channel.test(*at).delivered
    body, headers = next_webhook(shop)
    setline.verify(body, headers, [old.secret, secret])
    with pytest.raises(setline.VerificationError):
        setline.verify(body, headers, old.secret)

    assert client.channel.pause(*at).state == "paused"
    assert client.service.resume(shop).resumed == 1
    assert client.channel.resume(*at, catch_up=False).state == "active"
    assert client.channel.confirm(*at).state == "active"
    event = {**PAID, "payload": {"amount": 2}}
    assert client.channel.preview(shop, USER, filter="payload.amount > 1", event=event).matches

    start = datetime.now(UTC) - timedelta(minutes=1)
    assert client.service.replay(shop, from_=start, mode="missed").mode == "missed"
    replay = client.channel.replay(*at, from_=start).id
    for within in SCOPES:
        assert pluck(client.channel.list(shop, **within), "name") == ["main"]
        assert replay in pluck(client.replay.list(shop, **within), "id")
        assert client.replay.get(shop, replay, **within).from_ == start
        assert client.replay.cancel(shop, replay, **within).state != "running"
    client.channel.delete(*at)
    with pytest.raises(setline.NotFoundError):
        client.channel.get(*at)


def test_keys_portal_links_and_the_audit_log():
    shop = new_shop()
    key = client.key.create(name="reader", role="member", service=shop)
    with setline.Setline(api_key=f"{key.key}\n") as reader:
        assert reader.key.current() == client.key.get(key.id)
        with pytest.raises(setline.ForbiddenError):
            reader.user.create(shop, name="b")
    assert key.id in pluck(client.key.list(), "id")
    client.key.revoke(key.id)

    link = client.portal_link.create(shop, USER, expires_in_seconds=60)
    assert pluck(client.portal_link.list(shop, USER), "id") == [link.id]
    client.portal_link.revoke(shop, USER, link.id)
    assert pluck(client.audit.list(shop), "target")[0] == link.id
    assert len(client.audit.list(limit=1).page().data) == 1


def test_mistakes_are_named():
    shop = new_shop()
    with pytest.raises(setline.InvalidRequestError, match=r"invoice\.paid") as typo:
        client.event.publish(shop, USER, event_type="invoice.payd")
    from_a_worker = pickle.loads(pickle.dumps(typo.value))
    assert (from_a_worker.status, from_a_worker.field) == (422, "eventType")
    with pytest.raises(setline.ConflictError):
        client.service.create(name=shop)
    with pytest.raises(setline.AuthenticationError):
        setline.Setline(api_key="wrong").key.current()
    for name in ("", "..", None):
        with pytest.raises(ValueError, match="not a name"):
            client.channel.delete(shop, USER, name)
    with pytest.raises(ValueError, match="Extra data"):
        setline.RawJson('1,"user":"other"')
    with pytest.raises(ValueError, match="SETLINE_URL"):
        setline.Setline("localhost:8080")
