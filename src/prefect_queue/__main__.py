from prefect_queue.cli import main

if __name__ == "__main__":
    main(prog_name="prefect-queue")
