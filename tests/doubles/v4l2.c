/* A USB camera at /dev/video99, for LD_PRELOAD: the calls of V4L2's streaming capture, and no others.
 * It starts as 640 x 480 YUYV. Asked for 320 x 240 MJPG, it gives the file $V4L2_JPEG, 50 times a second.
 * It is unplugged once, after its twentieth frame, and is missing the next time that it is opened. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { BUFFERS = 4, BUFFER_BYTES = 1 << 20, UNPLUGGED_AT = 20 };
static int device = -1, streaming, unplugged, queue[BUFFERS];
static unsigned frames, first, last;
static struct v4l2_pix_format format;

static int fail(int cause) { errno = cause; return -1; }

int open(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    if (strcmp(path, "/dev/video99")) return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    if (unplugged) return unplugged = 0, fail(ENOENT);
    format = (struct v4l2_pix_format){.width = 640, .height = 480, .pixelformat = V4L2_PIX_FMT_YUYV};
    streaming = first = last = 0;
    device = memfd_create("camera", 0);
    return ftruncate(device, BUFFERS * BUFFER_BYTES) ? -1 : device;
}
int open64(const char *path, int flags, ...) __attribute__((alias("open")));

int close(int file) {
    if (file == device) device = -1;
    return syscall(SYS_close, file);
}

static int negotiate(struct v4l2_pix_format *asked, int set) {
    if (streaming && set) return fail(EBUSY);
    if (asked->pixelformat != V4L2_PIX_FMT_MJPEG) asked->pixelformat = V4L2_PIX_FMT_YUYV;
    if (asked->width != 320 || asked->height != 240) asked->width = 640, asked->height = 480;
    if (set) format = *asked;
    return 0;
}

static int describe(struct v4l2_buffer *buffer) {
    buffer->length = BUFFER_BYTES;
    buffer->m.offset = buffer->index * BUFFER_BYTES;
    return 0;
}

static int take_frame(struct v4l2_buffer *buffer) {
    static char picture[BUFFER_BYTES];
    struct timespec now;
    if (!streaming || first == last) return fail(EINVAL);
    if (++frames == UNPLUGGED_AT) return unplugged = 1, fail(ENODEV);
    usleep(20000);
    buffer->index = queue[first++ % BUFFERS];
    buffer->bytesused = 2 * format.width * format.height;
    memset(picture, 128, buffer->bytesused);
    if (format.pixelformat == V4L2_PIX_FMT_MJPEG && format.width == 320) {
        int file = open(getenv("V4L2_JPEG"), O_RDONLY);
        buffer->bytesused = read(file, picture, BUFFER_BYTES);
        close(file);
    }
    describe(buffer);
    clock_gettime(CLOCK_MONOTONIC, &now);
    buffer->timestamp = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
    return pwrite(device, picture, buffer->bytesused, buffer->m.offset) < 0 ? -1 : 0;
}

int ioctl(int file, unsigned long request, ...) {
    va_list rest;
    va_start(rest, request);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    if (file != device) return syscall(SYS_ioctl, file, request, argument);
    if (unplugged) return fail(ENODEV);
    struct v4l2_format *wanted = argument;
    struct v4l2_requestbuffers *buffers = argument;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        *(struct v4l2_capability *)argument = (struct v4l2_capability){
            .capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING};
        return 0;
    case VIDIOC_G_FMT: wanted->fmt.pix = format; return 0;
    case VIDIOC_S_FMT: return negotiate(&wanted->fmt.pix, 1);
    case VIDIOC_TRY_FMT: return negotiate(&wanted->fmt.pix, 0);
    case VIDIOC_G_PARM:
    case VIDIOC_S_PARM:
        ((struct v4l2_streamparm *)argument)->parm.capture.timeperframe = (struct v4l2_fract){1, 50};
        return 0;
    case VIDIOC_REQBUFS: buffers->count = buffers->count ? BUFFERS : 0; return streaming ? fail(EBUSY) : 0;
    case VIDIOC_QUERYBUF: return describe(argument);
    case VIDIOC_QBUF: queue[last++ % BUFFERS] = ((struct v4l2_buffer *)argument)->index; return 0;
    case VIDIOC_DQBUF: return take_frame(argument);
    case VIDIOC_STREAMON: streaming = 1; return 0;
    case VIDIOC_STREAMOFF: streaming = first = last = 0; return 0;
    default: return fail(ENOTTY);
    }
}
