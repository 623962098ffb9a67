"""The files that a folder or a glob stands for. Cameras' proxies, such as .lrv, are left out."""

VIDEO_SUFFIXES = frozenset(
    ".264 .265 .360 .3g2 .3gp .3gp2 .3gpp .amv .asf .avc .avi .dav .dif .divx .dv .dvr-ms .evo "  # noqa: SIM905
    ".f4v .flv .gif .gxf .h264 .h265 .hevc .ifv .insv .ivf .lxf .m1v .m2p .m2t .m2ts .m2v .m4v "
    ".mjpeg .mjpg .mk3d .mkv .mod .mov .mp4 .mpe .mpeg .mpg .mts .mxf .nut .ogm .ogv .osv .qt "
    ".rm .rmvb .tod .tp .trp .ts .vob .vro .webm .wmv .wtv .y4m".split()
)
IMAGE_SUFFIXES = frozenset(
    ".avif .bmp .heic .heif .hif .jfif .jpeg .jpg .pgm .png .ppm .tif .tiff .webp".split()  # noqa: SIM905
)
