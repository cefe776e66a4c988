require "gc_tracer"
require_relative "../checks"

Tracer = GC::Tracer
RUSAGE = %w[ru_utime ru_stime ru_maxrss ru_ixrss ru_idrss ru_isrss ru_minflt ru_majflt ru_nswap ru_inblock
            ru_oublock ru_msgsnd ru_msgrcv ru_nsignals ru_nvcsw ru_nivcsw].freeze
BARE = { gc_stat: false, gc_latest_gc_info: false }.freeze

def header(file = "log") = File.foreach(file).first.split

# Every line must have a tab after each of the header's fields.
def rows(file = "log")
  names, *lines = File.readlines(file)
  assert [names, *lines].all? { _1.end_with?("\t\n") && _1.count("\t") == names.count("\t") }
  lines.map { names.split.zip(_1.chomp.split("\t")).to_h }
end

def types(file = "log") = rows(file).map { _1["type"] }

# Only the collections that the block asks for.
def log(file = "log", **options, &)
  GC.disable
  Tracer.start_logging(file, **options, &)
ensure
  GC.enable
end

check "nothing is running" do
  same [nil] * 5, [Tracer.stop_logging, Tracer.flush_logging, Tracer.stop_slot_logging,
                   Tracer.stop_objspace_recording, Tracer.custom_event_logging("lost")]
  raises(RuntimeError) { Tracer.custom_field_get(0) }
  assert Tracer::VERSION.is_a?(String)
end

check "a log has the VM's keys and values" do
  began = (Time.now.to_r * 1_000_000).to_i
  same :value, log(rusage: true, custom_fields: %i[a b]) { GC.start || Tracer.custom_event_logging("x\ty") || :value }
  stat = GC.stat
  same ["type", "tick", *GC.stat.keys.map(&:to_s), *GC.latest_gc_info.keys.map(&:to_s), *RUSAGE, "a", "b"], header
  same ["start", "end_mark", "end_sweep", "x y"], types
  same %w[none marking sweeping none], (rows.map { _1["state"] })
  same %w[method 0 1 0], rows[1].values_at("gc_by", "have_finalizer", "immediate_sweep", "a")
  same stat.values_at(:count, :old_objects), rows.last.values_at("count", "old_objects").map(&:to_i)
  assert rows.all? { _1["tick"].to_i.between?(began, Time.now.to_r * 1_000_000) }, rows
  assert rows.last["ru_utime"].to_i.between?(1000, Process.times.utime * 1e6 + 1e4)
  assert rows.last["ru_maxrss"].to_i > 1000
end

check "the methods are module functions" do
  user = Class.new { include GC::Tracer }.new
  same Tracer.singleton_methods(false).sort, Tracer.private_instance_methods(false).sort
  user.instance_eval do
    start_logging("log", events: [], custom_fields: %i[jobs], **BARE) do
      same [1, 1], [custom_field_increment(:jobs), Tracer.custom_field_get(:jobs)]
      custom_event_logging("mine")
    end
  end
  same [%w[mine 1]], (rows.map { _1.values_at("type", "jobs") })
end

check "the setters prepare the log that start_logging_ starts" do
  same [Tracer] * 2, [Tracer.setup_logging_out("log"), Tracer.setup_logging_events(:end_mark)]
  Tracer.setup_logging_tick_type = :none
  Tracer.setup_logging_gc_stat = Tracer.setup_logging_gc_latest_gc_info = false
  Tracer.setup_logging_rusage = true
  Tracer.setup_logging_custom_fields = %i[a]
  raises(ArgumentError, "unknown event") { Tracer.setup_logging_events(:never) }
  raises(ArgumentError, "unknown tick type") { Tracer.setup_logging_tick_type = :never }
  GC.disable
  Tracer.start_logging_.custom_field_set(:a, 7)
  Tracer.start_logging_
  GC.start
  Tracer.stop_logging
  same [["type", "tick", *RUSAGE, "a"], [%w[end_mark 0 7]]], [header, rows.map { _1.values_at("type", "tick", "a") }]
  log("other") { GC.start }
  same [%w[start end_mark end_sweep], true], [types("other"), header("other").include?("count")]
end

check "custom fields count from when they are set up, under the gem's spelling too" do
  Tracer.setup_logging_out("log")
  Tracer.setup_looging_custom_fields = %i[early other]
  same [5, 6], [Tracer.custom_field_set(:early, 5), Tracer.custom_field_increment(:early)]
  Tracer.start_logging_.custom_event_logging("mine")
  Tracer.stop_logging
  same %w[6 0], rows.find { _1["type"] == "mine" }.values_at("early", "other")
  Tracer.setup_logging_custom_fields = %i[early]
  same 0, Tracer.custom_field_get(:early)
end

check "ticks of every type" do
  clocks = { nano_time: -> { Process.clock_gettime(Process::CLOCK_MONOTONIC, :nanosecond) }, none: -> { 0 },
             user_time: -> { (Process.times.utime * 1e6).round },
             system_time: -> { (Process.times.stime * 1e6).round } }
  clocks.each do |tick_type, clock|
    before = clock.call
    log(tick_type:, **BARE) { GC.start }
    assert rows.all? { _1["tick"].to_i.between?(before, clock.call) }, [tick_type, before, rows]
  end
  log(tick_type: :hw_counter, **BARE) { GC.start }
  same [%w[type tick], 3], [header, rows.map { _1["tick"] }.uniq.size]
end

check "events of every type" do
  log(events: %i[enter exit end_mark], **BARE) { GC.start }
  same %w[enter end_mark exit], types[types.index("end_mark") - 1, 3]
  GC.start
  freed = nil
  log(events: %i[newobj freeobj start], **BARE) do
    freed = GC.stat(:total_freed_objects)
    Tracer.custom_event_logging("from")
    churn(5000)
    GC.start
    freed = GC.stat(:total_freed_objects) - freed
  end
  made = types.drop_while { _1 != "from" }.take_while { _1 != "start" }.count("newobj")
  assert made.between?(5000, 5020), made
  assert types.count("freeobj").between?(4990, freed + 20), [types.tally, freed]
end

check "wrong arguments leave the running log alone" do
  log do
    raises(ArgumentError, "sneeze") { Tracer.start_logging("other", events: %i[sneeze]) }
    raises(ArgumentError, "sundial") { Tracer.start_logging("other", tick_type: :sundial) }
    raises(ArgumentError, "128") { Tracer.start_logging("other", custom_fields: Array.new(129) { :"f#{_1}" }) }
    raises(ArgumentError, "height") { Tracer.setup_logging(%i[count height]) }
    raises(RuntimeError, "twice") { Tracer.start_logging("one", filename: "other") }
    raises(RuntimeError, "no/such") { Tracer.start_logging("no/such") }
    GC.start
  end
  same [%w[log], 3], [Dir.children("."), rows.size]
end

check "a block stops on an exception, and a second start takes over" do
  raises(IOError) { log { raise IOError } }
  GC.start
  same [], rows
  log do
    GC.start
    Tracer.start_logging(filename: "log")
    GC.start
    Tracer.start_logging("second")
    GC.start
  end
  same [6, 3], [rows.size, rows("second").size]
end

check "the environment names the file" do
  same nil, Tracer.env_logging_filename
  ENV["GC_TRACER_LOGFILE"] = "named"
  log(nil) { GC.start }
  same ["named-#{Process.pid}", 3], [Tracer.env_logging_filename, rows("named-#{Process.pid}").size]
  ENV.delete("GC_TRACER_LOGFILE")
end

check "custom fields count by name and by index" do
  2.times do
    log(custom_fields: [:a, :b, *Array.new(126) { :"f#{_1}" }], **BARE) do
      same [1, 2, -1], [Tracer.custom_field_increment(:a), Tracer.custom_field_increment(0),
                        Tracer.custom_field_decrement("b")]
      Tracer.custom_field_set(127, -2**63)
      [:c, 128, -1, nil, 2**70].each { |field| raises(RuntimeError, "unknown") { Tracer.custom_field_get(field) } }
      raises(TypeError) { Tracer.custom_field_set(:a, "1") }
      raises(RangeError) { Tracer.custom_field_set(:a, 2**63) }
      Tracer.custom_event_logging(:now)
    end
    same [["now", "2", "-1", (-2**63).to_s]], (rows.map { _1.values_at("type", "a", "b", "f125") })
    same [2, -2**63], [Tracer.custom_field_get(:a), Tracer.custom_field_get(:f125)]
  end
end

check "setup_logging chooses the columns of both logs" do
  Tracer.setup_logging(%i[ru_maxrss total_allocated_objects gc_by])
  log { Tracer.start_slot_logging("slots") { churn(3000) } }
  same [%w[type tick ru_maxrss total_allocated_objects gc_by]] * 2, [header, header("slots")]
  counts = rows("slots").map { _1["total_allocated_objects"].to_i }
  assert counts.size.between?(3000, 3020), counts.size
  same [%w[newobj], [], [*counts.first..counts.last]], [types("slots").uniq, rows, counts]
  Tracer.setup_logging(nil)
  log { nil }
  same 2 + GC.stat.size + GC.latest_gc_info.size, header.size
end

check "a child logs to its own file, and no row is written twice" do
  child = nil
  log(events: %i[newobj start], tick_type: :nano_time, **BARE) do
    churn(100)
    child = in_child { GC.start || churn(500) }
    Tracer.flush_logging
    assert rows.size >= 100
  end
  same [0, 1], [types.count("start"), types("log-#{child}").count("start")]
  assert types("log-#{child}").drop_while { _1 != "start" }.size > 500
  ticks = (rows + rows("log-#{child}")).map { _1["tick"] }
  same ticks.uniq, ticks
end

check "the heap is recorded as gc_tracer's frames" do
  File.write("notes", "mine")
  entries = { [] => "infant\t#1f77b4", [:type] => "STRING\t#", ["fate"] => "dies young\t#", [:site] => "empty slot\t#" }
  entries.each do |picker, entry|
    GC.disable
    before = GC.count
    same :value, Tracer.start_objspace_recording(".", *picker) { 2.times { GC.start } && :value }
    GC.enable
    names = [1, 2].product([0, 1, 2]).map { |step, event| "#{(before + step).to_s.rjust(8, "0")}.#{event}.ppm" }
    same [names, %w[color_description.txt notes ppm]], [Dir.children("ppm").sort, Dir.children(".").sort]
    legend = File.read("color_description.txt")
    assert legend.include?(entry) && !legend.include?("garbage") && legend.lines.all?(/\A[^\t]+\t#\h{6}\n\z/), legend
    _, width, height, pixels = *File.binread("ppm/#{names.last}").match(/\AP6\s+(\d+)\s+(\d+)\s+255\s(.*)\z/mn)
    same width.to_i * height.to_i * 3, pixels.size
    assert [409, 1638].any? { (width.to_i - _1).abs < 2 }, width
  end
end

check "recording the heap refuses what the gem refused" do
  raises(ArgumentError, "unsupported picker type: mood") { Tracer.start_objspace_recording("film", :mood) }
  raises(ArgumentError, "unsupported picker type: age,type") { Tracer.start_objspace_recording("film", "age,type") }
  raises(ArgumentError) { Tracer.start_objspace_recording }
  raises(ArgumentError) { Tracer.start_objspace_recording("film", :age, 3) }
  same [], Dir.children(".")
  GC.disable
  Tracer.start_objspace_recording("deep/film")
  raises(RuntimeError, "recursive recording is not permitted") { Tracer.start_objspace_recording("other") }
  2.times { Tracer.stop_objspace_recording }
  GC.enable
  same [[], true], [Dir.children("deep/film/ppm"), File.file?("deep/film/color_description.txt")]
  raises(IOError) { Tracer.start_objspace_recording("film") { GC.start || in_child { GC.start } && raise(IOError) } }
  assert Dir.children("film/ppm").size >= 3
end

puts "all checked"
