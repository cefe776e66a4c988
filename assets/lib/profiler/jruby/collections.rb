# frozen_string_literal: true

module Heapreel
  module Profiler
    # A run of `GC`'s profiler. It listens to the JVM's collectors.
    class GCRun
      include Java::JavaxManagement::NotificationListener

      NOTICE = Java::ComSunManagement::GarbageCollectionNotificationInfo
      # Notifications come late, on a thread of the JVM's. This is how many seconds they are waited for.
      NOTICE_TIMEOUT = 5
      # These collectors only report the pauses within another's cycles.
      PAUSES = / Pauses\z|\AG1 Concurrent GC\z/
      # A cycle of ZGC or Shenandoah marks the whole heap, unless it is called minor.
      WHOLE_HEAP = /(?<!Minor) Cycles\z/

      def initialize
        @notices = Java::JavaUtilConcurrent::LinkedBlockingQueue.new
        @collectors = BEANS.garbage_collector_mx_beans.reject { |collector| PAUSES.match?(collector.name) }
        @heap = BEANS.memory_pool_mx_beans.select { |pool| pool.type.name == "HEAP" }.map(&:name)
        @collectors.each { |collector| collector.add_notification_listener(self, nil, nil) }
        @began = now
        @counts = @collectors.to_h { |collector| [collector.name, collector.collection_count] }
      end

      def handle_notification(notification, _handback)
        @notices.put(notification.user_data) if notification.type == NOTICE::GARBAGE_COLLECTION_NOTIFICATION
      end

      def finish
        wanted = @collectors.to_h { |one| [one.name, (@counts[one.name] + 1)..one.collection_count] }
        span = @began..now
        count = wanted.values.sum(&:size)
        notices = receive(count) { |notice| wanted[notice.gc_name].cover?(notice.gc_info.id) }
        { collections: notices.sort_by { |notice| notice.gc_info.start_time }.map { |one| collection(one, span) },
          missed: count - notices.size, unsupported: %i[objects_freed objects_left] }
      ensure
        @collectors.each { |collector| collector.remove_notification_listener(self) }
      end

      private

      def receive(count)
        notices = []
        while notices.size < count
          data = @notices.poll(NOTICE_TIMEOUT, Java::JavaUtilConcurrent::TimeUnit::SECONDS) or break
          notice = NOTICE.from(data)
          notices << notice if yield notice
        end
        notices
      end

      # The JVM gives whole milliseconds since its start, and that start on the wall clock.
      def collection(notice, span)
        info = notice.gc_info
        @origin ||= now - Process.clock_gettime(Process::CLOCK_REALTIME) + (BEANS.runtime_mx_bean.start_time / 1e3)
        from, to = [info.start_time, info.end_time].map { |time| (@origin + (time / 1e3)).clamp(span.begin, span.end) }
        is_major = notice.gc_action.include?("major") || WHOLE_HEAP.match?(notice.gc_name)
        Collection.new(start: from, stop: to, duration: to - from, major: is_major,
                       bytes_before: used(info.memory_usage_before_gc), bytes_after: used(info.memory_usage_after_gc))
      end

      def used(pools)
        @heap.sum { |name| pools[name]&.used || 0 }
      end

      def now
        Process.clock_gettime(Process::CLOCK_MONOTONIC)
      end
    end
  end
end
