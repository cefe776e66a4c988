# A job loads over a million small records and keeps one in 150. Those few keep nearly every page of slots.
# After the figures in rails/rails#27002: a million free slots, and an RSS that does not fall.
require_relative "../cases/serve"
Record = Struct.new(:id, :state)
FLAGGED = []
def audit
  records = Array.new(1_300_000) { |id| Record.new(id, id % 150 == 0 ? :flagged : :fine) }
  records.each { |record| FLAGGED << record if record.state == :flagged }
  records.clear
end
8000.times { |i| serve(i) }
audit
3.times do
  GC.start
  4000.times { |i| serve(i) }
end
