//! Ruby's own classes, which all code uses and which so say little about where a leak is.

use crate::reel::wire::kinds::Role;
use crate::replay::Class;

/// The class of compiled Ruby code.
pub const CODE: &str = "(internal iseq)";

/// The classes that any object may be made of. One that usually holds another comes before it.
#[rustfmt::skip]
pub const CORE: [&str; 38] = [
    "Thread", "Fiber", "Enumerator", "Module", "Class", "Method", "UnboundMethod", "Binding", "Proc", CODE, "File",
    "IO", "StringIO", "Object", "Set", "MatchData", "Regexp", "Hash", "Array", "Range", "Time", "DateTime", "Date",
    "BigDecimal", "Complex", "Rational", "Symbol", "String", "Integer", "Float", "Monitor", "Thread::Mutex",
    "Thread::Queue", "Thread::ConditionVariable", "Thread::Backtrace", "Thread::Backtrace::Location",
    "ObjectSpace::WeakMap", "RubyVM::InstructionSequence",
];

/// Whether a class is one of [`CORE`], or internal to the VM.
pub fn is_core(class: &Class) -> bool {
    class.role != Role::Instance || CORE.contains(&class.name.as_str())
}
