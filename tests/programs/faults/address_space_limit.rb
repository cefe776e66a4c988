# The program fits its address-space limit, which leaves ARGV[0] MiB, and the recorder's graph does not.
KEPT = Array.new(600_000) { [Object.new] }.freeze
GC.start
used = File.read("/proc/self/statm").to_i * 4096
Process.setrlimit(:AS, used + (Integer(ARGV.fetch(0, 4)) << 20))
puts :ok
