//! A TCP proxy that lets a request through and loses its reply.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use iceberg_core::{Error, Table};
use parking_lot::Mutex;

use crate::catalogs::fixture::*;

#[derive(Default)]
struct Plan {
    /// The next request with this text loses its reply.
    trigger: Mutex<Option<&'static str>>,
    /// Whether the network then stays down.
    stays_down: AtomicBool,
    has_struck: AtomicBool,
}

impl Plan {
    fn is_down(&self) -> bool {
        self.stays_down.load(SeqCst) && self.has_struck.load(SeqCst)
    }
}

pub struct Proxy {
    /// The server's URL, with the proxy's port.
    pub url: String,
    plan: Arc<Plan>,
}

impl Proxy {
    pub fn before(server_url: &str) -> Self {
        let mut url = url::Url::parse(server_url).unwrap();
        let server_port = url.port().unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        let proxy = Self { url: url.into(), plan: Arc::default() };
        let plan = proxy.plan.clone();
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                relay(
                    client,
                    TcpStream::connect(("127.0.0.1", server_port)).unwrap(),
                    plan.clone(),
                );
            }
        });
        proxy
    }

    fn arm(&self, trigger: &'static str, stays_down: bool) {
        self.plan.has_struck.store(false, SeqCst);
        self.plan.stays_down.store(stays_down, SeqCst);
        *self.plan.trigger.lock() = Some(trigger);
    }

    /// Checks commits to a `site` that is reached through this proxy. Only a commit's request holds `trigger`.
    pub async fn check_lost_replies(&self, site: &Site, trigger: &'static str) -> Table {
        let place = site.open().await;
        let staged =
            Table::stage(place.catalog.clone(), &place.name("t"), creation()).await.unwrap();
        self.arm(trigger, false);
        let table = append(&staged, 1).await;
        assert!(self.plan.has_struck.load(SeqCst));

        self.arm(trigger, false);
        let table = append(&table, 2).await;
        assert!(self.plan.has_struck.load(SeqCst));
        assert_eq!(place.ids("t").await, [1, 2]);

        let impatient =
            table.commit(setting(&table, "commit.status-check.num-retries", "0")).await.unwrap();
        self.arm(trigger, true);
        let outcome = try_append(&impatient, 3).await;
        assert!(matches!(outcome, Err(Error::CommitUnknown(_))), "{outcome:?}");
        self.plan.stays_down.store(false, SeqCst);
        let table = Table::load(site.connect(), &place.name("t")).await.unwrap();
        assert_eq!(ids(&table).await, [1, 2, 3]);
        assert_eq!(iceberg_core::maintenance::check_table(&table).await.unwrap(), []);
        table
    }
}

fn relay(client: TcpStream, server: TcpStream, plan: Arc<Plan>) {
    let is_doomed = Arc::new(AtomicBool::new(false));
    let (plan_for_replies, is_reply_doomed) = (plan.clone(), is_doomed.clone());
    let mut sent = String::new();
    pump(&client, &server, move |bytes| {
        sent += &String::from_utf8_lossy(bytes);
        if plan.trigger.lock().take_if(|trigger| sent.contains(*trigger)).is_some() {
            is_doomed.store(true, SeqCst);
        } else if plan.trigger.lock().is_none() {
            sent.clear();
        }
        !plan.is_down()
    });
    pump(&server, &client, move |_| {
        let is_lost = is_reply_doomed.load(SeqCst);
        plan_for_replies.has_struck.fetch_or(is_lost, SeqCst);
        !is_lost
    });
}

/// Copies bytes until either side closes or `passes` says no, and then cuts the connection.
fn pump(from: &TcpStream, to: &TcpStream, mut passes: impl FnMut(&[u8]) -> bool + Send + 'static) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    std::thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if !passes(&buffer[..count]) || to.write_all(&buffer[..count]).is_err() {
                break;
            }
        }
        drop((from.shutdown(Shutdown::Both), to.shutdown(Shutdown::Both)));
    });
}
