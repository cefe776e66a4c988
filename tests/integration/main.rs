//! Tests that drive the commands, the gem and the viewer as a user does. They are one binary, so that it is linked
//! once and all of them share the cores.

mod harness;

mod architecture;
mod budgets;
mod causes;
mod compare;
mod doctor;
mod endings;
mod exec;
mod exports;
mod faults;
mod frames;
mod frames_truth;
mod gc_tracer;
mod gem;
mod gif;
mod growth_graphs;
mod guides;
mod help;
mod holders;
mod import;
mod injection;
mod install;
mod job_control;
mod leaks;
mod library;
mod live_recordings;
mod manual;
mod memory_pictures;
mod memory_report;
mod probes;
mod profilers;
mod rails;
mod record;
mod reel_choice;
mod released_gem;
mod report;
mod servers;
mod settings;
mod spring;
mod stacks;
mod suite;
mod systemd;
mod total_size;
mod viewer;
