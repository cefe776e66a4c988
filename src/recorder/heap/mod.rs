//! What the recorder knows of the heap, once for all observers.

pub mod census;
pub mod classes;
pub mod cycles;
pub mod line;
pub mod mirror;
pub mod name;
pub mod stacks;
pub mod tables;

use crate::vm::page_list::PageList;

#[derive(Default)]
pub struct Heap {
    pub page_list: PageList,
    pub tables: tables::Tables,
    pub cycles: cycles::Cycles,
}
