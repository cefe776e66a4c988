# Two leaks, both of Hashes and Strings. Jobs never clear their SQL traces, as web requests do, and polls
# of a host stay pending whenever it is down. $unanswered must be a second cause of its own.
# After igorkasyanchuk/rails_performance#147 and normelton/snmp4em#9.
require_relative "../cases/serve"
class Tracer
  @@traces = Hash.new { |all, context| all[context] = [] }

  def self.record(context, id)
    @@traces[context] << { id: id, sql: "SELECT * FROM orders WHERE id = #{id}".ljust(1500) } # the cause
  end

  def self.clear(context) = @@traces.delete(context)
end
$unanswered = []
def poll(id, reachable)
  $unanswered << { id: id, packet: "GET 1.3.6.1.#{id}".ljust(1500) }
  $unanswered.pop if reachable
end
50_000.times do |i|
  serve(i)
  Tracer.record(i % 4 == 0 ? :job : :web, i)
  Tracer.clear(:web)
  poll(i, i % 4000 < 3500)
end
