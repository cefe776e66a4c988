require "heapreel"
require_relative "../checks"

Kept = Struct.new(:text)
KEPT = [] # rubocop:disable Style/MutableConstant
Dir.mkdir("tmp")
ENV["TMPDIR"] = TEMPORARY = File.expand_path("tmp")

check "a short block that leaks nothing is clean, and no library is loaded before it has run" do
  features = $LOADED_FEATURES.dup
  report = Heapreel.report do
    same [features, 1], [$LOADED_FEATURES, Dir.children(TEMPORARY).size]
    500.times { |number| Kept.new("order #{number}") }
  end
  same [[], true, nil, []], [report.leaks, report.leak_free?, report.leaks_unjudged, Dir.children(TEMPORARY)]
  matches 1000..3000, report.allocated
  assert report.memory[:peak_rss].positive? && report["allocated"] == report.to_h[:allocated]
end

check "a leak is named, and a named folder is kept" do
  report = Heapreel.report("out") { 2000.times { |number| KEPT << Kept.new("order #{number}") } }
  same [["Kept"], false], [report.leaks.map { |leak| leak[:class] }, report.leak_free?]
  matches(/Kept.*report.rb:#{__LINE__ - 2}.*heapreel /m, report.inspect)
  assert File.directory?("out/reels")
end

check "a block that cannot be judged passes neither assertion" do
  [Heapreel.report { KEPT << Kept.new }, Heapreel.report(collect: false) { 100.times { KEPT << Kept.new } }]
    .each do |report|
      assert report.leaks_unjudged && !report.leak_free?, report
      raises(Heapreel::Error, report.to_s) { report.leaks }
    end
end

check "an exception passes through, and nothing is left" do
  raises(IOError, "on purpose") { Heapreel.report { raise IOError, "on purpose" } }
  same :thrown, catch(:out) { Heapreel.report { throw :out, :thrown } }
  raises(ArgumentError, "unknown keyword") { Heapreel.report(colour: 1) { raise "not reached" } }
  raises(ArgumentError, "block") { Heapreel.report }
  same [[], false], [Dir.children(TEMPORARY), Heapreel.recording?]
  assert ObjectSpace.each_object(TracePoint).none?(&:enabled?)
end

check "a block that raises in a signal's handler keeps its exception, and leaves no folder" do
  trap(:USR1) { Heapreel.report { raise IOError } }
  raises(IOError) { Process.kill(:USR1, Process.pid) && sleep }
  same [], Dir.children(TEMPORARY)
end

puts "all checked"
