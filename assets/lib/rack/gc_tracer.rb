# frozen_string_literal: true

require_relative "../gc_tracer"

module Rack
  # Logs the GC of a Rack application, counts its requests, and can show the log as a page.
  class GCTracerMiddleware
    ESCAPES = { "&" => "&amp;", "<" => "&lt;", ">" => "&gt;", '"' => "&quot;", "'" => "&#39;" }.freeze
    OPENING = <<~HTML
      <!DOCTYPE html>
      <html lang="en">
      <meta charset="utf-8">
      <title>GC log</title>
      <style>
        table { border-collapse: collapse; font: 13px monospace }
        th, td { border: 1px solid #ccc; padding: 2px 6px; text-align: right }
        th { position: sticky; top: 0; background: #eee }
      </style>
      <table>
    HTML

    # A response body that reads the log as it is sent, as far as it had been written at the request.
    # A long log is never in the heap that it is about.
    class Body
      def initialize(path, html:)
        @path = path
        @size = ::File.size(path)
        @html = html
      end

      def each
        yield OPENING if @html
        read = 0
        ::File.foreach(@path, mode: "rb") do |line|
          tag = read.zero? ? "th" : "td"
          break if (read += line.bytesize) > @size

          line = line.force_encoding("UTF-8").scrub
          yield @html ? row(line, tag) : line
        end
        yield "</table>\n</html>\n" if @html
      end

      private

      def row(line, tag)
        cells = line.chomp.chomp("\t").gsub(/[&<>"']/, ESCAPES).gsub("\t", "</#{tag}><#{tag}>")
        "<tr><#{tag}>#{cells}</#{tag}></tr>\n"
      end
    end
    private_constant :ESCAPES, :OPENING, :Body

    # Options other than these go to `GC::Tracer.start_logging`. Some versions of Rack pass them as a Hash.
    def initialize(app, hash = {}, **keywords)
      options = hash.merge(keywords)
      @app = app
      page = options.delete(:view_page_path)&.chomp("/")
      filename = options.values_at(:filename, :logging_filename).compact.first
      fields = %i[accesses] | Array(options[:custom_fields])
      GC::Tracer.start_logging(rusage: true, **options.except(:logging_filename), filename:, custom_fields: fields)
      @pages = {}
      @pages = { page => :html, "#{page}/" => :html, "#{page}/text" => :text } if page && GC::Tracer.logging_filename
    end

    def call(env)
      format = @pages[env["PATH_INFO"]]
      return show(env, html: format == :html) if format

      count_access
      @app.call(env)
    end

    private

    def count_access
      GC::Tracer.custom_field_increment(:accesses)
    rescue RuntimeError
      nil # The program has started another log, without the field. That must not fail its requests.
    end

    # A forked worker shows its own file.
    def show(env, html:)
      GC::Tracer.flush_logging
      file = GC::Tracer.logging_filename
      return respond(env, 404, "text/plain", ["No GC log is being written.\n"]) unless file && ::File.file?(file)

      respond(env, 200, html ? "text/html" : "text/plain", Body.new(file, html:))
    end

    def respond(env, status, type, body)
      headers = { "content-type" => "#{type}; charset=utf-8", "x-content-type-options" => "nosniff",
                  "cache-control" => "no-store" }
      [status, headers, env["REQUEST_METHOD"] == "HEAD" ? [] : body]
    end
  end
end
