# Serves "requests" that churn, and keeps objects in the shapes named on the command line.
#
#   ruby shapes.rb leak lru majors
#
# Without `majors` or `compact`, the collector is left to itself.
REQUESTS = Integer(ENV.fetch("REQUESTS", 4000))
RANDOM = Random.new(7)

# An object with a String and an Array of its own.
class Record
  def initialize(number)
    @name = "record #{number}"
    @tags = [number]
  end
end

class Audit < Record; end
class Entry < Record; end
class Listener; end

KEPT = Hash.new { |all, shape| all[shape] = [] }
TABLES = Hash.new { |all, shape| all[shape] = {} }

def keep_last(shape, most, object)
  KEPT[shape] << object
  KEPT[shape].shift if KEPT[shape].size > most
end

def lru(shape, most, key)
  table = TABLES[shape]
  table[key] = table.delete(key) || Entry.new(key)
  table.shift if table.size > most
end

def every(part, request)
  yield if ((request + 1) % (REQUESTS / part)).zero?
end

SHAPES = {
  # These leak.
  leak: ->(i) { KEPT[:leak] << Audit.new(i) if (i % 10).zero? },
  slow: ->(i) { KEPT[:slow] << Listener.new if (i % 100).zero? },
  second: ->(i) { KEPT[:second] << Listener.new if (i % 3).zero? },
  strings: ->(i) { KEPT[:strings] << "line #{i}" if (i % 4).zero? },
  hashes: ->(i) { KEPT[:hashes] << { id: i, name: "n#{i}" } if (i % 4).zero? },
  procs: ->(i) { KEPT[:procs] << proc { i } if (i % 10).zero? },
  code: ->(i) { Listener.class_eval("def m#{i} = #{i}", __FILE__, __LINE__) if i.even? }, # def m2 = 2
  bursts: ->(i) { 100.times { KEPT[:bursts] << Audit.new(i) } if i % (REQUESTS / 5) == REQUESTS / 8 },
  late: ->(i) { KEPT[:late] << Audit.new(i) if i > REQUESTS * 0.4 && (i % 10).zero? },
  by_chance: ->(i) { KEPT[:by_chance] << Audit.new(i) if RANDOM.rand < 0.05 },
  backlog: ->(i) { keep_last(:backlog, i / 2, Audit.new(i)) },
  result: ->(i) { 20.times { KEPT[:result] << Audit.new(i) } },
  some_entries: ->(i) { KEPT[:some_entries] << Entry.new(i) if (i % 10).zero? },
  large_string: ->(_) { (KEPT[:large_string][0] ||= +"") << ("x" * 20_000) },

  # These do not.
  fifo: ->(i) { keep_last(:fifo, REQUESTS / 8, Entry.new(i)) },
  late_fifo: ->(i) { keep_last(:late_fifo, REQUESTS * 3 / 4, Entry.new(i)) },
  lru: ->(_) { lru(:lru, REQUESTS / 8, RANDOM.rand(REQUESTS / 2)) },
  text_keys: ->(_) { lru(:text_keys, REQUESTS / 8, "key #{RANDOM.rand(REQUESTS * 2 / 3)}") },
  rare_text_keys: ->(_) { lru(:rare_text_keys, REQUESTS / 5, "key #{RANDOM.rand(REQUESTS * 4)}") },
  skewed_lru: ->(_) { 5.times { lru(:skewed_lru, REQUESTS / 2, (1e6**RANDOM.rand).to_i) } },
  random_eviction: ->(i) { KEPT[:random_eviction][i < REQUESTS / 2 ? i : RANDOM.rand(REQUESTS / 2)] = Entry.new(i) },
  memo: ->(_) { TABLES[:memo][RANDOM.rand(REQUESTS / 4)] ||= Entry.new(0) },
  fills_late: ->(i) { KEPT[:fills_late] << Entry.new(i) if i < REQUESTS * 0.8 },
  start_up: ->(i) { 150_000.times { KEPT[:start_up] << Entry.new(i) } if i.zero? },
  requires: ->(i) { require(%w[optparse erb time pp][i / (REQUESTS / 4)]) },
  batches: lambda { |i|
    KEPT[:batches].clear if (i % (REQUESTS * 0.21).to_i).zero?
    5.times { KEPT[:batches] << Entry.new(i) }
  },
  two_batches: lambda { |i|
    KEPT[:two_batches].clear if i == REQUESTS / 2
    KEPT[:two_batches] << Entry.new(i)
  },
  dropped: ->(i) { i == REQUESTS - 1 ? KEPT[:dropped].clear : KEPT[:dropped] << Entry.new(i) },
  filtered: lambda { |i|
    KEPT[:filtered] << Entry.new(i)
    every(1, i) { GC.start || KEPT[:filtered].select! { RANDOM.rand < 0.1 } }
  },
  large_garbage: ->(_) { "x" * 100_000 },

  # These drive the collector.
  majors: ->(i) { every(16, i) { GC.start } },
  compact: ->(i) { every(8, i) { GC.compact } },
  minors: ->(i) { every(40, i) { GC.start(full_mark: false) } }
}.freeze

def serve(shapes)
  REQUESTS.times do |i|
    Array.new(40) { |n| ["#{i} #{n}"] }
    shapes.each { |shape| shape.call(i) }
  end
end

serve(SHAPES.fetch_values(*ARGV.map(&:to_sym))) if $PROGRAM_NAME == __FILE__
