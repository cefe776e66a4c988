//! Probes in the report and in the trace.
