use fred::prelude::*;
use fred::types::RespVersion;
use fred::types::scripts::Script;

use crate::{ADD, assert_tells_the_way_out, proxy_url};

/// Each protocol has a database of its own.
const PROTOCOLS: [(RespVersion, u8); 2] = [(RespVersion::RESP2, 2), (RespVersion::RESP3, 3)];

async fn connect((version, database): (RespVersion, u8)) -> Result<Client, Error> {
    let config = Config { version, database: Some(database), ..Config::from_url(&proxy_url())? };
    let client = Builder::from_config(config).build()?;
    client.init().await?;
    Ok(client)
}

#[tokio::test]
async fn a_pipeline_a_transaction_a_script_and_a_refusal() -> Result<(), Error> {
    for protocol in PROTOCOLS {
        let client = connect(protocol).await?;
        let pipeline = client.pipeline();
        for _ in 0..1000 {
            let () = pipeline.incr("count").await?;
        }
        assert_eq!(pipeline.all::<Vec<u32>>().await?, Vec::from_iter(1..=1000));

        let transaction = client.multi();
        let () = transaction.incr("count").await?;
        let () = transaction.decr_by("count", 2).await?;
        assert_eq!(transaction.exec::<(u32, u32)>(true).await?, (1001, 999));

        let flush = client.custom::<(), &str>(fred::cmd!("FLUSHDB"), vec![]).await;
        assert_tells_the_way_out(flush.unwrap_err());
        let sum: u32 = Script::from_lua(ADD).evalsha_with_reload(&client, "count", 1).await?;
        assert_eq!(sum, 1000);
    }
    Ok(())
}

#[tokio::test]
async fn a_subscriber_hears_a_message() -> Result<(), Error> {
    for protocol in PROTOCOLS {
        let (subscriber, publisher) = (connect(protocol.clone()).await?, connect(protocol).await?);
        let mut messages = subscriber.message_rx();
        subscriber.subscribe("news").await?;
        // fred does not wait for the confirmation.
        let _: Value = subscriber.ping(None).await?;
        let _: u32 = publisher.publish("news", "hello").await?;
        assert_eq!(messages.recv().await.unwrap().value.convert::<String>()?, "hello");
    }
    Ok(())
}

/// fred asks for its id in the handshake.
#[tokio::test]
async fn a_blocked_client_is_woken_by_its_id() -> Result<(), Error> {
    for protocol in PROTOCOLS {
        let client = connect(protocol).await?;
        let id = client.connection_ids().into_values().next().unwrap();
        let operator = client.clone_new();
        operator.init().await?;
        let wake = async { while !operator.client_unblock::<bool, _>(id, None).await.unwrap() {} };
        let (popped, ()) = tokio::join!(client.blpop::<Value, _>("jobs", 0.0), wake);
        assert_eq!(*popped.unwrap_err().kind(), ErrorKind::Timeout);
    }
    Ok(())
}
