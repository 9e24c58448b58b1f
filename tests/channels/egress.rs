//! The way out: the proxy, and what is kept of an exchange.

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};

use crate::prelude::*;

#[tokio::test]
async fn the_proxy_is_given_the_checked_address_and_the_guard_still_holds() {
    let (authority, proxy) = (Authority::generate(), TcpListener::bind("127.0.0.1:0").await.unwrap());
    let receiver = Receiver::start_tls(&authority, "receiver.test").await;
    let builder = Setline::builder()
        .env("SETLINE_EGRESS_PROXY", format!("http://me:pass@{}", proxy.local_addr().unwrap()))
        .env("SETLINE_EGRESS_RESOLVE", "receiver.test=127.0.0.1")
        .env("SETLINE_EGRESS_CA_FILE", authority.pem_file().display());
    let mut setline = builder.start().await;
    let api = setline.api.clone();
    api.channel(&receiver.url(), json!({"retry": {"delays": []}})).await;
    api.publish(1).await;

    let tunnel = async {
        let (mut client, mut head) = (BufReader::new(proxy.accept().await.unwrap().0), String::new());
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(client.read_line(&mut head).await.unwrap(), 0);
        }
        assert!(head.starts_with(&format!("CONNECT {} ", receiver.address())), "{head}");
        assert!(head.contains("Basic bWU6cGFzcw=="), "{head}");
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        copy_bidirectional(&mut client, &mut TcpStream::connect(receiver.address()).await.unwrap()).await
    };
    tokio::select! {
        closed = tunnel => panic!("the tunnel closed: {closed:?}"),
        _ = api.messages_in("delivered", 1) => {}
    }

    setline.dispatchers[0].settings.remove("SETLINE_EGRESS_ALLOW");
    setline.dispatchers[0].restart().await;
    api.publish(2).await;
    assert!(text(&api.messages_in("dead", 1).await[0]["reason"]).contains("SETLINE_EGRESS_ALLOW"));
    assert_eq!(receiver.connections(), 1);
}

#[tokio::test]
async fn a_word_of_the_url_is_hidden_in_the_response_but_not_in_setline_s_own_sentences() {
    let setline = Setline::builder().dispatchers(0).start().await;
    let receiver = Receiver::answering(Answer::status(404).body("no receiver here")).await;
    let (channel, _) = setline.api.channel(&format!("{}/receiver", receiver.url()), json!({})).await;
    let outcome = setline.api.act(&format!("{channel}/test")).await.expect(200);
    assert_eq!([&outcome["response"], &outcome["error"]], ["no … here", "the receiver answered 404 Not Found"]);
}
