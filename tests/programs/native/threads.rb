# Threads that Ruby does not know allocate all the time, while the program forks, loads libraries and exits.
require ARGV.first
Leaky.stir_on_threads(1, 200).stir_on_threads(1, 20_000)
statuses = Array.new(4) do
  Process.wait2(fork { Leaky.churn(200, 5000) && GC.start }).last.exitstatus
end
loaders = %w[zlib digest/sha2 socket stringio strscan date].map { |name| Thread.new { require name } }
loaders.each(&:join)
puts statuses.inspect, Zlib.inflate(Zlib.deflate("z" * 1_000_000)).size
