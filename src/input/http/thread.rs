//! What the connections of one ingest thread share.

use std::cell::Cell;
use std::rc::Rc;

use super::handler::Handler;
use super::table::ConnectionTable;

/// The memory for small bodies that are still arriving.
const UNFINISHED_BYTES: usize = 32 << 20;

#[derive(Clone, Copy)]
pub struct HttpLimits {
    pub threads: usize,
    pub max_body: usize,
    pub connections: usize,
    pub request_seconds: u32,
    pub idle_seconds: u32,
    pub wait_for_sync: bool,
}

pub struct HttpThread {
    pub handler: Handler,
    pub limits: HttpLimits,
    pub stopping: Cell<bool>,
    pub table: Rc<ConnectionTable>,
}

impl HttpThread {
    pub fn new(handler: Handler, limits: HttpLimits) -> Rc<Self> {
        let table = ConnectionTable::start((UNFINISHED_BYTES / limits.threads).max(1 << 20));
        Rc::new(Self { handler, limits, stopping: Cell::new(false), table })
    }
}
