# Copy-on-write: a forked worker shares its parent's heap until it writes to it. This one only counts hits
# in a few products, but each write copies the 4 KiB around it, and soon little is shared.
# With the argument "apart", the counts are kept in a table of the worker's own.
#
#   heapreel record -o out --malloc -- ruby samples/fork.rb
#   heapreel gif out -o fork.gif --picker shared --fps 2

# Under `heapreel record`, a marker captions the film from here on.
def caption(text)
  require "heapreel"
  Heapreel.mark(text)
rescue LoadError
  nil
end

# heapreel reads the memory at a major collection if RSS has grown and some CPU time has passed.
def keep_busy(seconds)
  stop = Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) + seconds
  10_000.times.sum while Process.clock_gettime(Process::CLOCK_PROCESS_CPUTIME_ID) < stop
  GC.start
end

Product = Struct.new(:id, :hits)
APART = ARGV.include?("apart")

caption "the parent loads a catalogue"
catalogue = Array.new(150_000) { |id| Product.new(id, 0) }
4.times { GC.start }

worker = fork do
  random = Random.new(1)
  hits = Hash.new(0)
  log = []
  1.upto(8) do |round|
    catalogue.sample(300, random:).each { |product| APART ? hits[product.id] += 1 : product.hits += 1 }
    caption "#{round * 300} hits are counted #{APART ? "apart from" : "in"} 150,000 products"
    log << ("served " * 170_000)
    keep_busy(0.15)
  end
end
Process.wait(worker)
