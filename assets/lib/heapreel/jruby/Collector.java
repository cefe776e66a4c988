import com.sun.management.GarbageCollectionNotificationInfo;
import com.sun.management.GcInfo;
import java.lang.management.GarbageCollectorMXBean;
import java.lang.management.ManagementFactory;
import java.lang.management.MemoryPoolMXBean;
import java.lang.management.MemoryType;
import java.lang.management.MemoryUsage;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import javax.management.Notification;
import javax.management.NotificationEmitter;
import javax.management.NotificationListener;
import javax.management.openmbean.CompositeData;

/** Logs the JVM's collections. It counts them as profiler/jruby/collections.rb does. */
final class Collector implements NotificationListener {
    /** Notifications come late, on a thread of the JVM's. */
    private static final long NOTICE_TIMEOUT_MS = 2000;

    private final Log log;
    private final List<GarbageCollectorMXBean> collectors = new ArrayList<>();
    private final List<String> heapPools = new ArrayList<>();
    private final Map<String, Long> countsAtStart = new HashMap<>();
    /** What turns the JVM's milliseconds into the log's. */
    private final long offsetMs;
    private long logged;

    Collector(Log log) {
        this.log = log;
        offsetMs = ManagementFactory.getRuntimeMXBean().getStartTime() - log.beganAtMs;
        for (MemoryPoolMXBean pool : ManagementFactory.getMemoryPoolMXBeans()) {
            if (pool.getType() == MemoryType.HEAP) heapPools.add(pool.getName());
        }
        synchronized (this) {
            for (GarbageCollectorMXBean collector : ManagementFactory.getGarbageCollectorMXBeans()) {
                // These report the pauses within another collector's cycles.
                if (collector.getName().matches(".* Pauses|G1 Concurrent GC")) continue;
                ((NotificationEmitter) collector).addNotificationListener(this, null, null);
                collectors.add(collector);
                countsAtStart.put(collector.getName(), collector.getCollectionCount());
            }
        }
    }

    @Override
    public synchronized void handleNotification(Notification notification, Object handback) {
        if (!notification.getType().equals(GarbageCollectionNotificationInfo.GARBAGE_COLLECTION_NOTIFICATION)) return;
        GarbageCollectionNotificationInfo notice =
            GarbageCollectionNotificationInfo.from((CompositeData) notification.getUserData());
        GcInfo info = notice.getGcInfo();
        if (info.getId() <= countsAtStart.get(notice.getGcName())) return;
        boolean major = notice.getGcAction().contains("major") || notice.getGcName().matches("(?!.*Minor).* Cycles");
        log.line("collection", time(info.getStartTime()), time(info.getEndTime()), major ? 1 : 0,
            used(info.getMemoryUsageBeforeGc()), used(info.getMemoryUsageAfterGc()),
            notice.getGcName(), notice.getGcCause());
        logged++;
        notifyAll();
    }

    /** Waits for the notifications that are still to come, and gives the JVM's own count since the start. */
    synchronized long awaitAll() {
        long count = 0, deadline = System.nanoTime() + NOTICE_TIMEOUT_MS * 1_000_000;
        for (GarbageCollectorMXBean collector : collectors) {
            count += collector.getCollectionCount() - countsAtStart.get(collector.getName());
        }
        try {
            while (logged < count && deadline - System.nanoTime() > 0) wait(10);
        } catch (InterruptedException stopped) {
            Thread.currentThread().interrupt();
        }
        return count;
    }

    private long time(long jvmMs) {
        return Math.max(0, Math.min((jvmMs + offsetMs) * 1_000_000, log.now()));
    }

    private long used(Map<String, MemoryUsage> pools) {
        long bytes = 0;
        for (String name : heapPools) bytes += pools.containsKey(name) ? pools.get(name).getUsed() : 0;
        return bytes;
    }
}
