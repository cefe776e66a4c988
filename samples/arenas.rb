# Memory that malloc keeps: each thread loads many rows and keeps one in twenty. That is little, but glibc
# gives each thread an arena of its own, and the kept rows pin it, full of holes, until malloc_trim.
#
#   heapreel record -o out --malloc -- ruby samples/arenas.rb
#   heapreel gif out -o arenas.gif --picker memory --fps 1

require "fiddle"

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

random = Random.new(1)
done = Queue.new
caption "each thread loads rows, and keeps one in twenty"
5.times do
  Thread.new do
    rows = Array.new(2500) { "r" * random.rand(1000..8000) }
    keep_busy(0.1)
    rows.select! { random.rand < 0.05 }
    GC.start
    done << rows
    sleep
  end
  done.pop
end

caption "the rows are freed, but the arenas stay resident"
done << ("the main thread cannot use their holes " * 100_000)
keep_busy(0.2)

caption "malloc_trim returns the free pages"
Fiddle::Function.new(Fiddle::Handle::DEFAULT["malloc_trim"], [Fiddle::TYPE_SIZE_T], Fiddle::TYPE_INT).call(0)
