# frozen_string_literal: true

# Starts Puma on config.ru with two workers, sends it a seeded mix of REQUESTS requests, and stops it gracefully.
# It fails on a wrong status or a missed deadline, and leaves no process behind.
require "rbconfig"
require "socket"
require "timeout"
require "tmpdir"

REQUESTS = Integer(ENV.fetch("REQUESTS", 4000))
WORKERS = 2
CLIENTS = 4
START_SECONDS = 60
REPLY_SECONDS = 30
STOP_SECONDS = 60

# `from` is the share of the run that passes before an endpoint is first used.
Endpoint = Struct.new(:weight, :from, :verb, :status, :path)
ENDPOINTS = [
  Endpoint.new(20, 0.0, "GET", 200, ->(n) { "/products/#{1 + (n % 50)}?visitor=#{n}" }),
  Endpoint.new(20, 0.0, "GET", 200, ->(n) { "/products/#{1 + (n % 50)}?visitor=#{n}&audit=1" }),
  Endpoint.new(10, 0.0, "GET", 200, ->(n) { "/products?page=#{n % 10}" }),
  Endpoint.new(8, 0.0, "GET", 302, ->(_) { "/offer" }),
  Endpoint.new(6, 0.0, "GET", 404, ->(n) { "/products/#{100 + n}" }),
  Endpoint.new(6, 0.0, "POST", 201, ->(n) { "/products/#{1 + (n % 50)}/reviews?stars=#{1 + (n % 5)}&body=Note+#{n}" }),
  Endpoint.new(8, 0.1, "GET", 200, ->(n) { "/products/#{1 + (n % 50)}/reviews" }),
  Endpoint.new(8, 0.2, "GET", 200, ->(n) { "/products/search?from=#{100 + (n % 50)}" }),
  Endpoint.new(5, 0.3, "POST", 402, ->(n) { "/products/#{1 + (n % 50)}/buy" }),
  Endpoint.new(3, 0.5, "GET", 200, ->(_) { "/reports/prices" }),
  Endpoint.new(3, 0.7, "GET", 200, ->(_) { "/reports/summary" }),
  Endpoint.new(3, 0.85, "GET", 200, ->(_) { "/reports/feed" })
].freeze

def plan_requests
  random = Random.new(1)
  weighted = ENDPOINTS.flat_map { |endpoint| [endpoint] * endpoint.weight }
  requests = Array.new(REQUESTS) do |i|
    endpoint = weighted.sample(random:)
    endpoint = weighted.sample(random:) while i < endpoint.from * REQUESTS
    [endpoint.verb, endpoint.path.call(random.rand(2000)), endpoint.status]
  end
  Queue.new(requests).close
end

def send_request(socket_path, verb, path, status)
  reply = +""
  UNIXSocket.open(socket_path) do |socket|
    socket.write("#{verb} #{path} HTTP/1.1\r\nHost: shop.test\r\nContent-Length: 0\r\nConnection: close\r\n\r\n")
    while (part = socket.read_nonblock(16_384, exception: false))
      next reply << part unless part == :wait_readable
      raise "#{verb} #{path}: no reply in #{REPLY_SECONDS} seconds" unless socket.wait_readable(REPLY_SECONDS)
    end
  end
  raise "#{verb} #{path}: expected #{status}, got #{reply[0, 500]}" unless reply.start_with?("HTTP/1.1 #{status} ")
end

def send_all(socket_path)
  requests = plan_requests
  clients = Array.new(CLIENTS) do
    Thread.new do
      Thread.current.report_on_exception = false
      while (request = requests.pop)
        send_request(socket_path, *request)
      end
    ensure
      requests.clear
    end
  end
  clients.each(&:join)
end

# Puma leads a process group of its own, so that its workers can be killed with it if it does not stop.
def start_puma(root, socket_path, log)
  options = %W[--config - --environment production --workers #{WORKERS} --threads 3:3 --preload
               --bind unix://#{socket_path}]
  command = [RbConfig.ruby, "-S", "puma", *options, File.join(__dir__, "config.ru")]
  Process.detach(spawn({ "SHOP_ROOT" => root }, *command, chdir: root, pgroup: true, %i[out err] => log))
end

def wait_for_workers(puma, log)
  Timeout.timeout(START_SECONDS, nil, "Puma did not start in #{START_SECONDS} seconds") do
    until File.read(log).scan(/Worker \d+ .* booted/).size >= WORKERS
      raise "Puma ended as it started: #{puma.value}" if puma.join(0.05)
    end
  end
end

def stop_puma(puma)
  Process.kill(:TERM, puma.pid) if puma.alive?
  return if puma.join(STOP_SECONDS)

  Process.kill(:KILL, -puma.pid)
  puma.join
  raise "Puma did not stop in #{STOP_SECONDS} seconds"
end

Dir.mktmpdir("shop") do |root|
  socket_path = File.join(root, "puma.sock")
  log = File.join(root, "puma.log")
  puma = start_puma(root, socket_path, log)
  begin
    wait_for_workers(puma, log)
    send_all(socket_path)
  ensure
    stop_puma(puma)
  end
  # After a graceful stop, Puma raises the signal again.
  status = puma.value
  raise "Puma failed: #{status}" unless status.success? || status.termsig == Signal.list["TERM"]
  raise "Puma replaced a worker" if File.read(log).scan(/Worker \d+ .* booted/).size > WORKERS
rescue StandardError => e
  abort "#{e.message}\n#{File.read(log)}"
end
puts "#{REQUESTS} requests served"
