require "rack"
require "rack/gc_tracer"
require_relative "../checks"

def serve(**options)
  Rack::MockRequest.new(Rack::Builder.app do
    use Rack::Lint
    use Rack::GCTracerMiddleware, **options
    run ->(env) { [200, { "content-type" => "text/plain" }, ["app at #{env["PATH_INFO"]}"]] }
  end)
end

check "the page shows the log, escaped, and only the app's requests count" do
  site = serve(view_page_path: "/gc", filename: "log", custom_fields: %i[<i>], gc_stat: false)
  same ["app at /", "app at /gcx", "app at /gc/other"], (%w[/ /gcx /gc/other].map { site.get(_1).body })
  GC.start
  GC::Tracer.custom_event_logging("<script>alert('&\xff')</script>")
  page = site.get("/gc")
  same [200, "text/html; charset=utf-8"], [page.status, page.content_type]
  wanted = ["<th>ru_utime</th>", "<th>accesses</th><th>&lt;i&gt;</th></tr>", "<td>end_sweep</td>",
            "<td>3</td><td>0</td></tr>", "<td>&lt;script&gt;alert(&#39;&amp;"]
  assert wanted.all? { page.body.include?(_1) } && !page.body.match?(/<script|<i>/), page.body
  same [page.status, page.content_type], (site.get("/gc/").then { [_1.status, _1.content_type] })
  text = site.get("/gc/text")
  same "text/plain; charset=utf-8", text.content_type
  assert File.binread("log").force_encoding("UTF-8").scrub.b.start_with?(text.body.b)
  assert text.body.include?("end_sweep\t")
  same ["", 3], [site.request("HEAD", "/gc").body, GC::Tracer.custom_field_get(:accesses)]

  in_child do
    GC::Tracer.custom_event_logging("worker")
    body = site.get("/gc/text").body
    assert body.include?("worker\t") && !body.include?("script"), body
  end
  GC::Tracer.stop_logging
  same [404, 200], [site.get("/gc").status, site.get("/").status]
end

check "there is a page only with both a file and a path" do
  same "app at /gc", serve(logging_filename: "log").get("/gc").body
  assert File.read("log").include?("\taccesses\t\n")
  same "app at /gc", serve(view_page_path: "/gc", events: []).get("/gc").body
  ENV["GC_TRACER_LOGFILE"] = "named"
  site = serve(view_page_path: "/gc")
  assert site.get("/gc").body.include?("<table>")
  GC::Tracer.start_logging("other") { same "app at /", site.get("/").body }
end

puts "all checked"
