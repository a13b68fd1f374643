/* NVIDIA GPUs, through NVML. */
#pragma once

/* The start of the message that scripts look for when the driver does not start. */
#define NVML_INIT_FAILED "Failed to initialize NVML: "

/* The main function of a child process: loads the library and does the jobs that arrive on the socket. */
void nvml_serve(int socket, void *source_options);
