use std::collections::HashMap;

use redis::{AsyncCommands, Client, Commands, RedisResult, Script};

use crate::{ADD, assert_tells_the_way_out, proxy_url};

/// A client for each protocol, each in a database of its own.
fn clients() -> [Client; 2] {
    [2, 3].map(|resp| Client::open(format!("{}/{resp}?protocol=resp{resp}", proxy_url())).unwrap())
}

#[test]
fn commands_scripts_and_a_refusal() -> RedisResult<()> {
    for client in clients() {
        let mut connection = client.get_connection()?;
        let () = connection.hset_multiple("user:1", &[("age", 36), ("visits", 2)])?;
        assert_tells_the_way_out(connection.flushdb::<()>().unwrap_err());
        let user: HashMap<String, u32> = connection.hgetall("user:1")?;
        assert_eq!(user, HashMap::from([("age".into(), 36), ("visits".into(), 2)]));
        assert_eq!(connection.keys::<_, Vec<String>>("user:*")?, ["user:1"]);
        assert_eq!(Script::new(ADD).key("sum").arg(5).invoke::<u32>(&mut connection)?, 5);
    }
    Ok(())
}

#[test]
fn watch_loses_no_update() -> RedisResult<()> {
    let add_twenty = |client: &Client| {
        let mut connection = client.get_connection()?;
        (0..20).try_for_each(|_| {
            redis::transaction(&mut connection, &["watched"], |connection, transaction| {
                let value: Option<u32> = connection.get("watched")?;
                transaction.set("watched", value.unwrap_or(0) + 1).ignore().query(connection)
            })
        })
    };
    for client in clients() {
        std::thread::scope(|threads| {
            for _ in 0..4 {
                threads.spawn(|| add_twenty(&client).unwrap());
            }
        });
        assert_eq!(client.get_connection()?.get::<_, u32>("watched")?, 80);
    }
    Ok(())
}

#[test]
fn a_subscriber_hears_a_message() -> RedisResult<()> {
    for (channel, client) in clients().iter().enumerate() {
        let mut connection = client.get_connection()?;
        let mut subscriber = connection.as_pubsub();
        subscriber.subscribe(channel)?;
        assert_eq!(client.get_connection()?.publish::<_, _, u32>(channel, "hello")?, 1);
        assert_eq!(subscriber.get_message()?.get_payload::<String>()?, "hello");
    }
    Ok(())
}

#[tokio::test]
async fn tasks_on_one_connection_get_their_own_replies() -> RedisResult<()> {
    for client in clients() {
        let config = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(None)
            .set_response_timeout(None);
        let connection = client.get_multiplexed_async_connection_with_config(&config).await?;
        let tasks = (1..=50).map(|step: u32| {
            let mut connection = connection.clone();
            async move {
                for round in 1..=20 {
                    let sum: u32 = connection.incr(format!("task:{step}"), step).await.unwrap();
                    assert_eq!(sum, round * step);
                }
            }
        });
        tasks.collect::<tokio::task::JoinSet<_>>().join_all().await;
    }
    Ok(())
}
