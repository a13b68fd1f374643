/* PCI addresses. They are stored in the kernel's form, 0000:3b:00.0. */
#pragma once

#include <stdbool.h>

struct bus_id {
    unsigned domain, bus, device, function;
};

struct bus_id_text {
    char text[40];
};

/* Accepts [DOMAIN:]BUS:DEVICE.FUNCTION and DOMAIN:BUS:DEVICE, in either letter case. */
bool bus_id_parse(const char *text, struct bus_id *id);

struct bus_id_text bus_id_kernel_form(struct bus_id id);

/* 00000000:3B:00.0, as nvidia-smi prints it. */
struct bus_id_text bus_id_nvidia_form(struct bus_id id);
